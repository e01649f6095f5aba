#pragma once

#include <array>

#include "system/gpu_machine.h"

// Why a GPU cannot be used. One error code has several causes, so the other facts decide.
namespace cnnbench::system {

// What lies between a card and a running kernel, in order.
enum class Link {
  kCard,
  kKernelDriver,
  kDriverLibrary,
  kGpu,
  kModule,
  kCuda,
  kCublas,
  kCudnn,
  kContext
};
inline constexpr std::array<const char*, 9> kLinkNames = {
    "card", "kernel_driver", "driver_library", "gpu",    "module",
    "cuda", "cublas",        "cudnn",          "context"};

struct BrokenLink {
  Link link;
  std::string cause_and_fix;
};

// The first link up to Link::kGpu that keeps gpu:`index` from working.
std::optional<BrokenLink> diagnose(const GpuMachine& machine, int index);

// What was found at one of those links that holds: the version and the file.
std::string describe_link(const GpuMachine& machine, int index, Link link);

// Why a run cannot take this one of machine.gpus(). Empty where the driver would let it.
std::string why_unusable(const GpuMachine& machine, const Gpu& gpu);

// 12090 as "12.9".
std::string cuda_version_text(int version);
// 61 as "6.1".
std::string capability_text(int compute_capability);

}  // namespace cnnbench::system
