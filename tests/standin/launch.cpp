// Checks a kernel launch and queues its grid.
#include <cstdint>
#include <limits>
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
constexpr double kLaunchUs = 20;
constexpr double kBlockUs = 0.1;

std::uint64_t volume(dim3 size) {
  return std::uint64_t{size.x} * size.y * size.z;
}

bool fits(dim3 size, dim3 limit) {
  return size.x <= limit.x && size.y <= limit.y && size.z <= limit.z && volume(size) > 0;
}

void run_grid(dim3 grid, dim3 block, const std::function<void()>& thread_body) {
  running_thread.grid_size = grid;
  running_thread.block_size = block;
  for (const std::uint32_t index : shuffled_indices(volume(grid))) {
    running_thread.block = {index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y};
    run_block(thread_body);
  }
}

}  // namespace

cudaError_t launch_kernel(const cudaLaunchConfig_t* config, std::function<void()> thread_body,
                          const std::vector<const void*>& pointer_arguments) {
  return runtime_call("cudaLaunchKernelEx", [&] {
    const dim3 grid = config->gridDim;
    const dim3 block = config->blockDim;
    require(fits(block, kMaxBlock) && volume(block) <= kMaxThreadsPerBlock,
            cudaErrorInvalidConfiguration, "the block is empty or too large");
    require(fits(grid, kMaxGrid), cudaErrorInvalidConfiguration, "the grid is empty or too large");
    require(config->dynamicSmemBytes == 0 && config->numAttrs == 0, cudaErrorInvalidValue,
            "the stand-in has no dynamic shared memory and no launch attributes");
    for (const void* pointer : pointer_arguments) {
      require(pointer == nullptr || on_device(pointer, 0), cudaErrorIllegalAddress,
              "a kernel argument points outside device memory");
    }
    submit(config->stream, {[=, body = std::move(thread_body)] { run_grid(grid, block, body); },
                            kLaunchUs + kBlockUs * static_cast<double>(volume(grid))});
    ++state().counters.kernel_launches;
  });
}

}  // namespace standin
