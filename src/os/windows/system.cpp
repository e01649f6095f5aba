#include "os/system.h"

#include <fmt/core.h>

#include "os/environment.h"
#include "os/files.h"
#include "os/shared_library.h"

namespace cnnbench::os {

const System kSystem = {
    .folder_separators = "\\/",
    .list_separator = ';',
    .home_variable = "USERPROFILE",
    .gpu_log = "Event Viewer's System log, under nvlddmkm or Display,",
    .gpu_reset =
        "Windows reset the GPU, because work ran past its watchdog (TDR, 2 s by default): use a "
        "smaller --batch_size, or raise TdrDelay in the registry and restart",
    .licence_service = "the NVIDIA Display Container LS service",
    .how_to_get_kernels = "use a zip that was made for all common cards",
    .cuda_runtime = "a DLL beside the module",
    .has_driver_models = true,
    .why_no_nccl = "NVIDIA has no NCCL for Windows. --device=gpu:N runs on one GPU",
    .why_no_mpi = "cnnbench has no MPI module for Windows"};

std::string as_administrator(const std::string& command) {
  return "'" + command + "' as an administrator";
}

std::string how_to_get_cuda(int major) {
  return fmt::format("Unzip the whole of a cnnbench zip that has a cuda{} folder", major);
}

std::string cuda_driver_library() {
  return "nvcuda.dll";
}

// A driver that is not of the DCH kind keeps NVML in a folder that Windows does not search.
std::string nvml_library() {
  const std::string own =
      joined(environment("ProgramW6432"), "NVIDIA Corporation\\NVSMI\\nvml.dll");
  return !SharedLibrary("nvml.dll") && exists(own) ? own : "nvml.dll";
}

std::string cuda_library(const std::string& stem, int major) {
  return fmt::format("{}64_{}.dll", stem, major);
}

std::string nvrtc_library(int major) {
  return fmt::format("nvrtc64_{}0_0.dll", major);
}

std::string nvrtc_builtins_library(int major, int minor) {
  return fmt::format("nvrtc-builtins64_{}{}.dll", major, minor);
}

std::string cuda_library_stem(const std::string& name, int major) {
  const std::string end = cuda_library("", major);
  return name.ends_with(end) ? name.substr(0, name.size() - end.size()) : "";
}

}  // namespace cnnbench::os
