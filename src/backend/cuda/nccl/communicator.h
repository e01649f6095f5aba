#pragma once

#include "backend/cuda/nccl/nccl_api.h"
#include "backend/cuda/runtime/runtime.h"
#include "backend/probe.h"
#include "distributed/process_group.h"

namespace cnnbench::cuda {

// A communicator connects this GPU to its process group. It owns an NCCL communicator, a stream,
// and a staging buffer for one bucket. It must outlive every graph that holds one of its
// all-reduces, since NCCL waits for those graphs to be destroyed.
class Communicator {
 public:
  // All ranks construct their communicators together. If one rank lacks NCCL, all throw
  // Unsupported.
  Communicator(ProcessGroup& process_group, int gpu_index);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  ProcessGroup& process_group() const { return process_group_; }
  const std::string& version() const { return version_; }
  cudaStream_t stream() const { return stream_.get(); }
  // Returns the staging buffer for one bucket, which holds kMaxBucketValues fp32 gradients.
  float* bucket() const { return static_cast<float*>(bucket_.get()); }

  // Queues the sum of `values` over all ranks, in place.
  void sum(float* values, size_t count) const;

 private:
  ProcessGroup& process_group_;
  std::string version_;
  Stream stream_;
  DeviceMemory bucket_;
  nccl::Comm comm_ = nullptr;
};

// Returns the version and file of the NCCL that a process group would use, or why there is none.
std::string describe_nccl();

// Implements Probe::all_reduce for a GPU.
AllReduceTest test_all_reduce(ProcessGroup& process_group, int gpu_index, size_t count,
                              int repeats);

}  // namespace cnnbench::cuda
