#include "backend/cuda/runtime/libraries.h"

#include <array>

#include "error/error.h"
#include "os/system.h"

namespace cnnbench::cuda {
namespace {

// cudaGetLastError would not do, since each library has its own copy of the runtime with its own
// last error. A stream that is being captured must not be queried.
void check_the_gpu(cudaStream_t stream, const char* doing) {
  if (stream == nullptr) {
    return;
  }
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &capture), doing);
  if (capture == cudaStreamCaptureStatusNone) {
    const cudaError_t status = cudaStreamQuery(stream);
    check(status == cudaErrorNotReady ? cudaSuccess : status, doing);
  }
}

}  // namespace

void check(cudnnStatus_t status, const char* doing, cudaStream_t stream) {
  if (status == CUDNN_STATUS_SUCCESS) {
    return;
  }
  check_the_gpu(stream, doing);
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  const bool out_of_memory = status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
                             status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
  fail(out_of_memory ? Status::kOutOfMemory : Status::kDevice, "cuDNN failed while {}: {}{}{}",
       doing, cudnnGetErrorString(status), detail[0] != 0 ? ": " : "", detail.data());
}

void check(cublasStatus_t status, const char* doing, cudaStream_t stream) {
  if (status == CUBLAS_STATUS_SUCCESS) {
    return;
  }
  check_the_gpu(stream, doing);
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? Status::kOutOfMemory : Status::kDevice,
       "cuBLAS failed while {}: {}", doing, cublasLtGetStatusString(status));
}

// cuDNN 9 and cuBLAS both count 10000 * major + 100 * minor + patch.
std::string dotted_version(size_t version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

NamedValues library_versions() {
  return {{"CUDA", fmt::format("{}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10)},
          {"cuDNN", dotted_version(cudnnGetVersion())},
          {"cuBLAS", dotted_version(cublasLtGetVersion())}};
}

void require_cudnn_for(const DeviceInfo& card) {
  const size_t version = cudnnGetVersion();
  const bool too_new = card.compute_capability < 75 && version >= 91100;
  if (too_new || (card.compute_capability >= 100 && version < 90700)) {
    fail(Status::kDevice, "cuDNN {} does not support the {}, which needs {}. {}",
         dotted_version(version), card.name, too_new ? "9.10 or older" : "9.7 or later",
         os::how_to_get_cuda(12));
  }
}

StreamContext::StreamContext(int sm_count, Priority priority)
    : sm_count_(sm_count), stream_(make_stream(priority)) {
  cudnnHandle_t cudnn = nullptr;
  check(cudnnCreate(&cudnn), "starting up");
  cudnn_.reset(cudnn);
  check(cudnnSetStream(cudnn, stream()), "setting its stream");
  cublasLtHandle_t cublas = nullptr;
  check(cublasLtCreate(&cublas), "starting up");
  cublas_.reset(cublas);
}

}  // namespace cnnbench::cuda
