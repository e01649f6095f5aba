#include <string_view>

#include "backend/cpu/on_demand/cpu_module.h"
#include "os/shared_library.h"
#include "os/version.h"

CNNBENCH_EXPORT const cnnbench::CpuModule* cnnbench_cpu_module(const char* build_identity) {
  static const cnnbench::CpuModule module{cnnbench::open_cpu_backend, cnnbench::open_cpu_probe};
  return std::string_view(build_identity) == cnnbench::os::build_identity() ? &module : nullptr;
}
