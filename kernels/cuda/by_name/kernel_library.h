#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <span>

// This launches kernels without nvcc's host code, which on Windows needs Microsoft's compiler.
//
// nvcc compiles the .cu files into a fatbin, and g++ compiles the same files for their launching
// functions. A kernel's host copy is never called, and serves only as an address. Both compilers
// mangle names alike, so cmake/write_kernel_table.cmake can list each address with its name in the
// fatbin. A kernel that is on only one side stops the link, or fails its launch.
namespace cnnbench::kernels::cuda::by_name {

struct NamedKernel {
  void (*host_copy)();
  const char* name;
};

// The build generates these two.
std::span<const NamedKernel> kernel_table();
const void* fatbin();

// Gives the handle that the runtime takes in place of a kernel. The first call loads the fatbin.
cudaError_t find_kernel(void (*host_copy)(), cudaKernel_t& handle);

// Returns call(handle), or the error that came of looking for the kernel.
template <class... Parameters, class Call>
cudaError_t with_handle(void (*kernel)(Parameters...), const Call& call) {
  cudaKernel_t handle = nullptr;
  const cudaError_t status = find_kernel(reinterpret_cast<void (*)()>(kernel), handle);
  return status == cudaSuccess ? call(static_cast<const void*>(handle)) : status;
}

// The runtime reads each argument through a pointer, so it is first given the parameter's type.
template <class... Parameters>
cudaError_t launch_kernel(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                          std::type_identity_t<Parameters>... arguments) {
  std::array<void*, sizeof...(Parameters)> pointers = {static_cast<void*>(&arguments)...};
  return with_handle(kernel, [&](const void* handle) {
    return cudaLaunchKernelExC(config, handle, pointers.data());
  });
}

}  // namespace cnnbench::kernels::cuda::by_name

// These take the place of the toolkit's templates of the same names.
template <class... Parameters>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, void (*kernel)(Parameters...)) {
  return cnnbench::kernels::cuda::by_name::with_handle(
      kernel, [&](const void* handle) { return cudaFuncGetAttributes(attributes, handle); });
}

template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), cudaFuncAttribute name, int value) {
  return cnnbench::kernels::cuda::by_name::with_handle(
      kernel, [&](const void* handle) { return cudaFuncSetAttribute(handle, name, value); });
}

template <class... Parameters>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks,
                                                          void (*kernel)(Parameters...),
                                                          int threads, size_t shared_bytes) {
  return cnnbench::kernels::cuda::by_name::with_handle(kernel, [&](const void* handle) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, handle, threads, shared_bytes);
  });
}
