// The runtime's calls for launching kernels by name, on the stand-in. A handle is an entry of the
// product's table, so a host copy that is passed in place of a handle is not taken for one.
#include <standin/kernel.h>

#include <cstring>

#include "kernels/cuda/by_name/kernel_library.h"

namespace by_name = cnnbench::kernels::cuda::by_name;

extern "C" {

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*, void**,
                                unsigned, cudaLibraryOption*, void**, unsigned) {
  constexpr uint32_t kFatbinMagic = 0xBA55ED50;
  if (reinterpret_cast<uintptr_t>(code) % 8 != 0 ||
      std::memcmp(code, &kFatbinMagic, sizeof kFatbinMagic) != 0) {
    return cudaErrorInvalidKernelImage;
  }
  *library = static_cast<cudaLibrary_t>(const_cast<void*>(code));
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  for (const by_name::NamedKernel& entry : by_name::kernel_table()) {
    if (library == by_name::fatbin() && std::strcmp(entry.name, name) == 0) {
      *kernel = reinterpret_cast<cudaKernel_t>(const_cast<by_name::NamedKernel*>(&entry));
      return cudaSuccess;
    }
  }
  return cudaErrorSymbolNotFound;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* func, void** args) {
  for (const by_name::NamedKernel& entry : by_name::kernel_table()) {
    if (func == &entry) {
      return standin::launch_kernel(
          config, func, standin::kernel_binders.at(entry.host_copy)(entry.host_copy, args));
    }
  }
  return cudaErrorInvalidDeviceFunction;
}

}  // extern "C"
