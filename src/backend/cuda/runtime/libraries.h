#pragma once

#include <cublasLt.h>
#include <cudnn.h>

#include "backend/backend.h"
#include "backend/cuda/runtime/runtime.h"
#include "kernels/cuda/kernels.h"

// This file wraps the errors, versions and handles of cuDNN and cuBLASLt.
namespace cnnbench::cuda {

namespace gpu = kernels::cuda;

// For a call that queues work, `stream` is where it went. A library reports a lost GPU as a failure
// of its own, so that stream is asked for the real cause.
void check(cudnnStatus_t status, const char* doing, cudaStream_t stream = nullptr);
void check(cublasStatus_t status, const char* doing, cudaStream_t stream = nullptr);

// Formats 91002 as "9.10.2".
std::string dotted_version(size_t version);

// The versions that are loaded, which may not be those that the module was built with.
NamedValues library_versions();

// cuDNN's heuristics answer even for some cards that it cannot run on, so its support table is
// checked here.
void require_cudnn_for(const DeviceInfo& card);

// A stream context is a stream with its own library handles, so that two streams can work at once.
class StreamContext {
 public:
  explicit StreamContext(int sm_count, Priority priority = Priority::kLow);

  cudaStream_t stream() const { return stream_.get(); }
  gpu::Queue queue(bool pdl = false) const { return {stream_.get(), sm_count_, pdl}; }
  cudnnHandle_t cudnn() const { return cudnn_.get(); }
  cublasLtHandle_t cublas() const { return cublas_.get(); }

 private:
  int sm_count_;
  Stream stream_;
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  Owned<cublasLtHandle_t, cublasLtDestroy> cublas_;
};

}  // namespace cnnbench::cuda
