// The entry points behind the device language of cuda_runtime.h.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace standin {

struct ThreadPosition {
  uint3 thread{};
  uint3 block{};
  dim3 block_size;
  dim3 grid_size;
};

// Rewritten whenever another kernel thread starts or resumes.
inline ThreadPosition running_thread;

cudaError_t launch_kernel(const cudaLaunchConfig_t* config, std::function<void()> thread_body,
                          const std::vector<const void*>& pointer_arguments);

// The source line tells one barrier from another.
void wait_for_block(int line);

std::uint32_t exchange_in_warp(unsigned mask, std::uint32_t bits, int lane_xor, int width);

}  // namespace standin
