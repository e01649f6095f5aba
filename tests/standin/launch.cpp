// Checks a kernel launch and queues its grid.
#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>

#include "allocation.h"
#include "block.h"
#include "standin/kernel.h"
#include "state.h"
#include "stream.h"

namespace standin {
namespace {

constexpr dim3 kMaxBlock(1024, 1024, 64);
constexpr dim3 kMaxGrid(std::numeric_limits<int>::max(), 65535, 65535);
constexpr std::uint64_t kMaxThreadsPerBlock = 1024;
// 48 KiB, less what a kernel of ours declares.
constexpr int kSharedBytesUnasked = 38 << 10;
constexpr double kLaunchUs = 20;

std::uint64_t volume(dim3 size) {
  return std::uint64_t{size.x} * size.y * size.z;
}

bool fits(dim3 size, dim3 limit) {
  return size.x <= limit.x && size.y <= limit.y && size.z <= limit.z && volume(size) > 0;
}

struct Attributes {
  bool overlaps = false;
  std::uint32_t co_resident = 1;  // neighbouring blocks that are sure to be resident together
};

// Nothing is resident together beyond what CUDA guarantees, so any other wait for a block fails.
void run_grid(dim3 grid, dim3 block, std::size_t shared_bytes, Attributes attributes,
              const std::function<void()>& thread_body) {
  running_thread = {.block_size = block, .grid_size = grid};
  for (const std::uint32_t group : shuffled_indices(volume(grid) / attributes.co_resident)) {
    std::vector<std::uint32_t> numbers = shuffled_indices(attributes.co_resident);
    for (std::uint32_t& number : numbers) {
      number += group * attributes.co_resident;
    }
    run_blocks(thread_body, numbers, shared_bytes);
  }
  require(!attributes.overlaps || running_thread.has_followed, cudaErrorLaunchFailure,
          "a kernel that starts early does not wait for the one before");
  require(attributes.overlaps || !running_thread.has_triggered, cudaErrorLaunchFailure,
          "a kernel lets the next one start early, though its launch did not ask for that");
}

int& shared_limit(const void* kernel) {
  return state().shared_limits.try_emplace(kernel, kSharedBytesUnasked).first->second;
}

Attributes read_attributes(const cudaLaunchConfig_t& config) {
  const Card& card = state().card;
  const auto blocks = static_cast<std::uint32_t>(volume(config.gridDim));
  Attributes found;
  for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == cudaLaunchAttributeCooperative) {
      decline_if(std::cmp_greater(blocks, card.sm_count * card.resident_blocks_per_sm),
                 cudaErrorCooperativeLaunchTooLarge);
      found.co_resident = blocks;
      ++state().counters.cooperative_launches;
      continue;
    }
    require(card.compute_capability >= 90, cudaErrorInvalidValue,
            "clusters and early launches need compute capability 9.0");
    if (attribute.id == cudaLaunchAttributeClusterDimension) {
      found.co_resident = attribute.val.clusterDim.x;
      require(found.co_resident <= 8 && blocks % found.co_resident == 0,
              cudaErrorInvalidClusterSize, "a cluster has at most 8 blocks, and divides the grid");
      decline_if(std::cmp_greater(found.co_resident, card.max_cluster_blocks),
                 cudaErrorInvalidClusterSize);
      ++state().counters.cluster_launches;
    } else {
      require(attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization,
              cudaErrorInvalidValue, "the stand-in has no such launch attribute");
      found.overlaps = true;
    }
  }
  return found;
}

}  // namespace

cudaError_t launch_kernel(const cudaLaunchConfig_t* config, const void* kernel, BoundKernel bound) {
  return runtime_call("cudaLaunchKernelEx", [&] {
    const dim3 grid = config->gridDim;
    const dim3 block = config->blockDim;
    require(fits(block, kMaxBlock) && volume(block) <= kMaxThreadsPerBlock,
            cudaErrorInvalidConfiguration, "the block is empty or too large");
    require(fits(grid, kMaxGrid), cudaErrorInvalidConfiguration, "the grid is empty or too large");
    const std::size_t shared_bytes = config->dynamicSmemBytes;
    require(shared_bytes <= static_cast<std::size_t>(shared_limit(kernel)), cudaErrorInvalidValue,
            "the kernel has not been allowed so much shared memory");
    const Attributes attributes = read_attributes(*config);
    for (const void* pointer : bound.pointer_arguments) {
      require(pointer == nullptr || on_device(pointer, 0), cudaErrorIllegalAddress,
              "a kernel argument points outside device memory");
    }
    submit(config->stream,
           {[=, body = std::move(bound.thread_body)] {
              run_grid(grid, block, shared_bytes, attributes, body);
            },
            std::max(kLaunchUs + state().card.block_us * static_cast<double>(volume(grid)), 2.0) -
                (attributes.overlaps ? 1 : 0)});
    ++state().counters.kernel_launches;
  });
}

}  // namespace standin

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  return standin::runtime_call(__func__, [&] {
    *attr = {};
    attr->ptxVersion = standin::state().card.compute_capability;
    attr->maxDynamicSharedSizeBytes = standin::shared_limit(func);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* /*kernel*/,
                                                          int /*threads*/,
                                                          size_t /*shared_bytes*/) {
  return standin::runtime_call(__func__,
                               [&] { *blocks = standin::state().card.resident_blocks_per_sm; });
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  return standin::runtime_call(__func__, [&] {
    const int capability = standin::state().card.compute_capability;
    standin::require(attr == cudaFuncAttributeMaxDynamicSharedMemorySize && capability >= 80 &&
                         value <= (capability == 90 ? 217 : 89) << 10,
                     cudaErrorInvalidValue, "the card has less shared memory");
    standin::shared_limit(func) = value;
  });
}
