#include "os/system.h"

#include <fmt/core.h>

namespace cnnbench::os {

const System kSystem = {
    .folder_separators = "/",
    .list_separator = ':',
    .home_variable = "HOME",
    .gpu_log = "'dmesg | grep Xid'",
    .gpu_reset =
        "The display's watchdog stopped work that took too long: use a smaller --batch_size, or a "
        "card that drives no display",
    .licence_service = "nvidia-gridd",
    .how_to_get_kernels = "run scripts/run on this machine",
    .cuda_runtime = "linked into the module",
    .has_driver_models = false,
    .why_no_nccl = nullptr,
    .why_no_mpi = nullptr};

std::string as_administrator(const std::string& command) {
  return "'sudo " + command + "'";
}

std::string how_to_get_cuda(int major) {
  return fmt::format(
      "In the source folder, 'CNNBENCH_FETCH_CUDA={} scripts/run' fetches the toolkit and cuDNN "
      "and builds it",
      major);
}

std::string cuda_driver_library() {
  return "libcuda.so.1";
}

std::string nvml_library() {
  return "libnvidia-ml.so.1";
}

std::string cuda_library(const std::string& stem, int major) {
  return fmt::format("lib{}.so.{}", stem, major);
}

std::string nvrtc_library(int major) {
  return cuda_library("nvrtc", major);
}

std::string nvrtc_builtins_library(int major, int minor) {
  return fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
}

std::string cuda_library_stem(const std::string& name, int major) {
  const size_t end = (name + ".").find(fmt::format(".so.{}.", major));
  return name.starts_with("lib") && end != std::string::npos ? name.substr(3, end - 3) : "";
}

}  // namespace cnnbench::os
