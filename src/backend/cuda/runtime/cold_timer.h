#pragma once

#include <optional>

#include "backend/cuda/runtime/captured_graph.h"

namespace cnnbench::cuda {

// Times one fused op between two events, with none of its data in the L2 cache.
class ColdTimer {
 public:
  // `enqueue` puts a fused op on `stream`. Each fused op must have run once already.
  ColdTimer(cudaStream_t stream, std::function<void(size_t fused_op)> enqueue);

  double time(size_t fused_op);

 private:
  void enqueue_cold(bool captured) const;

  cudaStream_t stream_;
  std::function<void(size_t)> enqueue_;
  size_t evictor_bytes_;
  DeviceMemory evictor_;
  Event start_ = make_event(Timing::kOn);
  Event end_ = make_event(Timing::kOn);
  size_t fused_op_ = 0;
  std::optional<CapturedGraph> graph_;  // the captured graph of `fused_op_`
};

}  // namespace cnnbench::cuda
