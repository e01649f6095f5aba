#pragma once

#include <cublasLt.h>
#include <cudnn.h>

#include "backend/backend.h"
#include "backend/cuda/runtime.h"
#include "kernels/cuda/kernels.h"

// cuDNN and cuBLASLt: their errors, versions and handles.
namespace cnnbench::cuda {

namespace gpu = kernels::cuda;

// For a call that queues work, `stream` is where it went. A library reports a lost GPU as a failure
// of its own, so that stream is asked for the real cause.
void check(cudnnStatus_t status, const char* doing, cudaStream_t stream = nullptr);
void check(cublasStatus_t status, const char* doing, cudaStream_t stream = nullptr);

// 91002 as "9.10.2".
std::string dotted_version(size_t version);

// The versions that are loaded, which may not be those that the module was built with.
NamedValues library_versions();

// cuDNN answers for some cards that it cannot run, so its support table is applied here.
void require_cudnn_for(const DeviceInfo& card);

// A stream with library handles of its own, so that two can work at once.
class Lane {
 public:
  explicit Lane(int multiprocessors, Urgency urgency = Urgency::kUsual);

  cudaStream_t stream() const { return stream_.get(); }
  gpu::Queue queue(bool overlaps = false) const {
    return {stream_.get(), multiprocessors_, overlaps};
  }
  cudnnHandle_t cudnn() const { return cudnn_.get(); }
  cublasLtHandle_t cublas() const { return cublas_.get(); }

 private:
  int multiprocessors_;
  Stream stream_;
  Owned<cudnnHandle_t, cudnnDestroy> cudnn_;
  Owned<cublasLtHandle_t, cublasLtDestroy> cublas_;
};

}  // namespace cnnbench::cuda
