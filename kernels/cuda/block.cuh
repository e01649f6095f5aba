#pragma once

#include "kernels/cuda/launch.cuh"

// Work that all the threads of a block do together. A block is a whole number of warps.
namespace cnnbench::kernels::cuda {

// Every thread gets the result.
template <class Combine>
CNNBENCH_DEVICE float block_reduce(float value, const Combine& combine) {
  __shared__ float of_warps[kWarp];
  CNNBENCH_UNROLL
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  if (threadIdx.x % kWarp == 0) {
    of_warps[threadIdx.x / kWarp] = value;
  }
  __syncthreads();
  value = of_warps[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) {
    value = combine(value, of_warps[warp]);
  }
  __syncthreads();  // the next call writes the array again
  return value;
}

CNNBENCH_DEVICE float block_sum(float value) {
  return block_reduce(value, [](float a, float b) { return a + b; });
}

// True in the last of `blocks` blocks to get here, which can then read with __ldcg all that the
// others stored before they did. The ticket wraps back to zero.
CNNBENCH_DEVICE bool is_last_block(unsigned* ticket, unsigned blocks) {
  __shared__ bool is_last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    is_last = atomicInc(ticket, blocks - 1) == blocks - 1;
    __threadfence();
  }
  __syncthreads();
  return is_last;
}

}  // namespace cnnbench::kernels::cuda
