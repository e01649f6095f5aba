#pragma once

#include <cuda_runtime.h>

#include <algorithm>

#include "kernels/cuda/kernels.h"

// Indices into small arrays must be constants, or the compiler moves the arrays out of registers.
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

// Which blocks of a grid CUDA guarantees to be resident at the same time. Only those may wait for
// each other.
enum class CoResidency { kNone, kCluster, kWholeGrid };

struct Grid {
  Grid(int64_t block_count, int thread_count, size_t dynamic_bytes = 0)
      : blocks(static_cast<unsigned>(block_count)),
        threads(thread_count),
        shared_bytes(dynamic_bytes) {}

  unsigned blocks;
  int threads;
  size_t shared_bytes;
  CoResidency co_residency = CoResidency::kNone;
  unsigned cluster_blocks = 1;
};

// Programmatic dependent launch (PDL). It is the first parameter of every kernel.
struct Pdl {
  bool is_on;

  // Every kernel starts with this. It waits for the results of the kernel before it. With PDL on,
  // it then lets the next kernel's blocks start, and those wait here in their turn.
  CNNBENCH_DEVICE void wait_for_previous_kernel() const {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
    if (is_on) {
      cudaGridDependencySynchronize();
      cudaTriggerProgrammaticLaunchCompletion();
    }
#endif
  }
};

// Every launch goes through here, in a form that a host compiler can read too.
template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Pdl, Parameters...), Grid grid, Queue queue,
                   const Arguments&... arguments) {
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(grid.blocks);
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = queue.stream;
  config.attrs = attributes;
  const auto add = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue& {
    attributes[config.numAttrs].id = id;
    return attributes[config.numAttrs++].val;
  };
  // NVIDIA does not document an early start of a cooperative kernel, so it gets none.
  const Pdl pdl{queue.pdl && grid.co_residency != CoResidency::kWholeGrid};
  if (pdl.is_on) {
    add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed =
        1;
  }
  if (grid.co_residency == CoResidency::kCluster) {
    add(cudaLaunchAttributeClusterDimension).clusterDim = {grid.cluster_blocks, 1, 1};
  } else if (grid.co_residency == CoResidency::kWholeGrid) {
    add(cudaLaunchAttributeCooperative).cooperative = 1;
  }
  return cudaLaunchKernelEx(&config, kernel, pdl, arguments...);
}

// Launches one thread per item, and a few more to fill the last block.
template <class... Parameters, class... Arguments>
cudaError_t launch_over(unsigned items, void (*kernel)(Pdl, Parameters...), Queue queue,
                        const Arguments&... arguments) {
  return launch(kernel, {divide_up(items, kThreads), kThreads}, queue, arguments...);
}

CNNBENCH_DEVICE unsigned thread_number() {
  return blockIdx.x * blockDim.x + threadIdx.x;
}

}  // namespace cnnbench::kernels::cuda
