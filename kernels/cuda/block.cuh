#pragma once

#include "kernels/cuda/launch.cuh"

// All threads of a block call these functions together. A block must be a whole number of warps.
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

// The last-block reduction sums over many blocks in one launch, with no floating-point atomics.
// Each block stores its partial sums in global memory and then calls this function, which takes a
// ticket from an atomic counter. It returns true only in the last of `blocks` blocks to arrive.
// That block adds up all partial sums in a fixed order, so the result does not depend on timing. No
// block waits for another, so the blocks need not be resident together.
//
// The fences make the other blocks' stores visible to the last block, which must read them with
// __ldcg to bypass its L1 cache. The counter wraps back to zero, ready for the next kernel.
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
