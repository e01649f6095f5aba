// The entry points behind the device language of cuda_runtime.h.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

namespace standin {

struct ThreadPosition {
  uint3 thread{};
  uint3 block{};
  dim3 block_size;
  dim3 grid_size;
  bool has_followed = false;   // some thread of the launch has waited for the one before
  bool has_triggered = false;  // some thread has let the next launch start early
};

// Rewritten whenever another kernel thread starts or resumes.
inline ThreadPosition running_thread;

// A kernel with the arguments of one launch.
struct BoundKernel {
  std::function<void()> thread_body;
  std::vector<const void*> pointer_arguments;
};

// How to read the arguments of each kernel that is launched by name, keyed by its host copy.
inline std::map<void (*)(), BoundKernel (*)(void (*)(), void**)> kernel_binders;

cudaError_t launch_kernel(const cudaLaunchConfig_t* config, const void* kernel, BoundKernel bound);

// The source line tells one barrier from another. Returns whether any thread voted.
bool wait_for_block(int line, bool vote);

// Lets other blocks run, for a thread that waits for them.
void wait_for_other_blocks();

void* dynamic_shared_memory();

std::uint32_t exchange_in_warp(unsigned mask, std::uint32_t bits, int lane_xor, int width);

}  // namespace standin
