// This takes the place of the toolkit's header, so that g++ can read the .cu files. Device code is
// only read, never run: see kernel_library.h.
#pragma once

#include <cuda_runtime_api.h>
#include <vector_functions.h>

#include <cmath>
#include <cstdlib>

#include "kernels/cuda/by_name/kernel_library.h"

// NOLINTBEGIN: the names and signatures are NVIDIA's.

#undef __shared__
#define __shared__ static
#undef __launch_bounds__
#define __launch_bounds__(...)

// Every function of the device ends a host copy, so the compiler drops much of its code.
template <class Result = void, class... Arguments>
[[noreturn]] Result only_on_device(const Arguments&...) {
  std::abort();
}

inline uint3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;

#define __syncthreads only_on_device
#define __syncthreads_or only_on_device<int>
#define __threadfence only_on_device
#define __trap only_on_device
#define cudaGridDependencySynchronize only_on_device
#define cudaTriggerProgrammaticLaunchCompletion only_on_device
#define __expf only_on_device<float>
#define __logf only_on_device<float>
#define __fdividef only_on_device<float>
#define rsqrtf only_on_device<float>
#define __shfl_xor_sync(mask, value, ...) \
  only_on_device<std::decay_t<decltype(value)>>(mask, value, __VA_ARGS__)
#define __ldcg(address) only_on_device<std::decay_t<decltype(*(address))>>(address)
#define atomicAdd only_on_device<unsigned>
#define atomicInc only_on_device<unsigned>
#define atomicOr only_on_device<unsigned>

using std::isnan;

template <class A, class B>
decltype(A() + B()) min(A, B) {
  std::abort();
}

template <class A, class B>
decltype(A() + B()) max(A, B) {
  std::abort();
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  return cnnbench::kernels::cuda::by_name::launch_kernel(config, kernel, arguments...);
}

// The kernels ask these two of any host that compiles them.
inline void* host_shared_memory() {
  std::abort();
}

inline void host_wait_for_other_blocks() {
  std::abort();
}

// NOLINTEND
