#pragma once

#include <array>

#include "nvidia/gpu_machine.h"

// Finds why a GPU cannot be used. One error code can have several causes, so other facts about the
// machine decide between them.
namespace cnnbench::nvidia {

// The chain of things that must work between a card and a running kernel, in order.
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

// Returns the first broken link up to Link::kGpu for gpu:`index`, or nothing if all work.
std::optional<BrokenLink> diagnose(const GpuMachine& machine, int index);

// Describes a working link up to Link::kGpu, for example by its version and file.
std::string describe_link(const GpuMachine& machine, int index, Link link);

// Says why a run cannot use `gpu`, one of machine.gpus(). The result is empty if it is usable.
std::string why_unusable(const GpuMachine& machine, const Gpu& gpu);

// Formats 12090 as "12.9".
std::string cuda_version_text(int version);
// Formats 61 as "6.1".
std::string capability_text(int compute_capability);

}  // namespace cnnbench::nvidia
