#pragma once

#include "backend/cpu/cpu_backend.h"

// On Windows the CPU back end is a module. Its oneDNN needs Microsoft's runtime, which we may not
// pass on, and a run on a GPU must start without it.
namespace cnnbench {

struct CpuModule {
  decltype(&open_cpu_backend) open_backend;
  decltype(&open_cpu_probe) open_probe;
};

// This is the module's only exported function. It returns null if the program is from another
// build.
constexpr const char* kCpuModuleEntry = "cnnbench_cpu_module";

}  // namespace cnnbench
