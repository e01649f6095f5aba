#pragma once

#include "backend/memory_map.h"
#include "distributed/buckets.h"
#include "distributed/process_group.h"

namespace cnnbench::cpu {

// This class averages a step's gradients over the CPUs of a process group. The executable calls
// `before` ahead of each fused op. As soon as all gradients of a bucket (see distributed/buckets.h)
// are computed, they are copied into a staging buffer and a non-blocking all-reduce starts, which
// proceeds while the backward pass goes on. Before the update, the reducer waits for all sums,
// divides them by the number of ranks, and writes the means back over the local gradients.
//
// Tensors are sent as they are stored, padding included, so all ranks need the same layout.
class GradientReducer {
 public:
  // Fails if the ranks' CPUs use different layouts.
  GradientReducer(ProcessGroup& process_group, const Plan& plan, const MemoryMap& map,
                  const Arena& arena, const std::string& layout);

  // Sends the buckets that are ready. Before the last fused op, the update, it waits for all sums.
  void before(size_t fused_op);

  // Subtracts the time spent in `before` from each fused op's time, and returns the total
  // subtracted.
  double discount(std::span<double> fused_op_seconds) const;

  // Returns the bytes of the staging buffers for a plan, not counting padding.
  static size_t bytes_for(const Plan& plan);

 private:
  float* values_of(const Slice& slice) const;
  void send(size_t bucket);
  void receive_all();

  ProcessGroup& process_group_;
  const MemoryMap& map_;
  const Arena& arena_;
  std::vector<Bucket> buckets_;
  std::vector<std::vector<float>> sums_;  // one staging buffer per bucket
  std::vector<double> seconds_;           // the time spent before each fused op
  size_t sent_ = 0;
};

}  // namespace cnnbench::cpu
