#include "kernels/cuda/by_name/kernel_library.h"

#include <algorithm>
#include <unordered_map>

namespace cnnbench::kernels::cuda::by_name {

// A library belongs to no context, and the driver loads its code on each card that needs it. Only
// one thread of a process launches kernels.
cudaError_t find_kernel(void (*host_copy)(), cudaKernel_t& handle) {
  static cudaLibrary_t library = nullptr;
  static std::unordered_map<void (*)(), cudaKernel_t> handles;
  if (const auto known = handles.find(host_copy); known != handles.end()) {
    handle = known->second;
    return cudaSuccess;
  }
  const std::span<const NamedKernel> table = kernel_table();
  const auto kernel = std::ranges::find(table, host_copy, &NamedKernel::host_copy);
  cudaError_t status = kernel == table.end() ? cudaErrorInvalidDeviceFunction : cudaSuccess;
  if (status == cudaSuccess && library == nullptr) {
    status = cudaLibraryLoadData(&library, fatbin(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  }
  if (status == cudaSuccess) {
    status = cudaLibraryGetKernel(&handle, library, kernel->name);
  }
  if (status == cudaSuccess) {
    handles.emplace(host_copy, handle);
  }
  return status;
}

}  // namespace cnnbench::kernels::cuda::by_name
