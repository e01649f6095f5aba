#pragma once

#include <cuda_runtime.h>

#include <algorithm>

#include "kernels/cuda/kernels.h"

// Indices into small arrays must be constants, or the arrays leave the registers.
#ifdef __CUDACC__
#define CNNBENCH_UNROLL _Pragma("unroll")
#else
#define CNNBENCH_UNROLL
#endif

#define CNNBENCH_DEVICE __device__ __forceinline__

namespace cnnbench::kernels::cuda {

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xFFFFFFFF;
constexpr int kThreads = 256;

constexpr unsigned divide_up(unsigned count, unsigned divisor) {
  return (count + divisor - 1) / divisor;
}

// Every launch goes through here, in a form that a host compiler can read too.
template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, int threads, Queue queue,
                   const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = dim3(threads);
  config.stream = queue.stream;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

// One thread an item, and a few more to fill the last block.
template <class... Parameters, class... Arguments>
cudaError_t launch_over(unsigned items, void (*kernel)(Parameters...), Queue queue,
                        const Arguments&... arguments) {
  return launch(kernel, dim3(divide_up(items, kThreads)), kThreads, queue, arguments...);
}

CNNBENCH_DEVICE unsigned thread_number() {
  return blockIdx.x * blockDim.x + threadIdx.x;
}

}  // namespace cnnbench::kernels::cuda
