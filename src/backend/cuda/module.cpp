#include <cudnn.h>

#include <algorithm>
#include <string_view>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/nccl/communicator.h"
#include "backend/cuda/runtime/libraries.h"
#include "backend/cuda_module.h"
#include "os/files.h"
#include "os/shared_library.h"
#include "os/system.h"
#include "os/version.h"

// This is the entry point of the CUDA module, which loads and checks NVIDIA's libraries.
namespace cnnbench::cuda {
namespace {

constexpr int kCudaMajor = CUDART_VERSION / 1000;

// cuDNN compiles some engines with NVRTC, which opens its built-ins library by name. In pip's
// wheels it does not look in its own folder, so we load that library first. If it is missing, cuDNN
// merely offers fewer engines.
void load_nvrtc() {
  const os::SharedLibrary nvrtc(os::nvrtc_library(kCudaMajor));
  int major = 0;
  int minor = 0;
  if (auto* version = nvrtc.find<int(int*, int*)>("nvrtcVersion")) {
    version(&major, &minor);
    os::load_beside(nvrtc.file_of("nvrtcVersion"), os::nvrtc_builtins_library(major, minor));
  }
}

// Lists cuDNN's sublibraries in load order: each needs those before it. Later releases have more
// engine libraries.
std::vector<std::string> parts_of_cudnn(const std::string& file) {
  std::vector<std::string> parts;
  for (const char* part :
       {"graph", "engines_precompiled", "engines_runtime_compiled", "heuristic"}) {
    parts.push_back(os::cuda_library(fmt::format("cudnn_{}", part), 9));
  }
  for (const std::string& name : os::names_in(os::folder_of(file))) {
    const std::string stem = os::cuda_library_stem(name, 9);
    if (const std::string part = os::cuda_library(stem, 9);
        stem.starts_with("cudnn_engines_") && std::ranges::count(parts, part) == 0) {
      parts.push_back(part);
    }
  }
  return parts;
}

// cuDNN opens its sublibraries by name on first use, so the search path could give it those of
// another build, and it aborts the program if one does not load. So we load them first. Returns a
// message that says what is missing and how to fix it, or an empty string.
std::string load_parts_of_cudnn(const std::string& file) {
  constexpr size_t kEssentialParts = 4;
  const std::vector<std::string> parts = parts_of_cudnn(file);
  for (size_t i = 0; i < parts.size(); ++i) {
    const os::SharedLibrary part = os::load_beside(file, parts[i]);
    if (!part && i < kEssentialParts) {
      return fmt::format(
          "{} needs {}, which does not load ({}): install what is missing, or all of cuDNN 9 again",
          file, parts[i], part.problem());
    }
  }
  return "";
}

std::string cudnn_mismatch(const std::string& file, const CudaTarget& target) {
  const auto major = static_cast<int>(cudnnGetCudartVersion() / 1000);
  if (major > target.driver_cuda_version / 1000) {
    return fmt::format("{} is for CUDA {}, which this driver cannot run: use cuDNN for CUDA {}",
                       file, major, kCudaMajor);
  }
  try {
    require_cudnn_for({.name = target.name, .compute_capability = target.compute_capability});
  } catch (const Error& error) {
    return fmt::format("{}: {}", file, error.what());
  }
  return "";
}

class Module final : public CudaModule {
 public:
  Module()
      : cudnn_file_(os::SharedLibrary(os::cuda_library("cudnn", 9)).file_of("cudnnGetVersion")) {
    load_nvrtc();
    missing_part_ = load_parts_of_cudnn(cudnn_file_);
  }

  std::unique_ptr<Backend> open(int gpu_index, double memory_fraction) const override {
    return open_backend(gpu_index, memory_fraction);
  }
  std::unique_ptr<Backend> describe(const Card& card) const override {
    if (!missing_part_.empty()) {
      throw Error(Status::kDevice, missing_part_);
    }
    return describe_backend(card);
  }
  std::unique_ptr<Probe> probe() const override { return open_probe(); }

  CudaLibraries libraries(const CudaTarget& target) const override {
    const std::string cublas_name = os::cuda_library("cublasLt", kCudaMajor);
    CudaLibraries found{
        .cuda = fmt::format("{}.{}, {}", kCudaMajor, CUDART_VERSION % 1000 / 10,
                            os::kSystem.cuda_runtime),
        .cublas = fmt::format("{}, {}", dotted_version(cublasLtGetVersion()),
                              os::SharedLibrary(cublas_name).file_of("cublasLtGetVersion")),
        .cudnn_problem = missing_part_};
    if (found.cudnn_problem.empty()) {
      found.cudnn = fmt::format("{}, {}", dotted_version(cudnnGetVersion()), cudnn_file_);
      found.cudnn_problem = cudnn_mismatch(cudnn_file_, target);
    }
    return found;
  }

  std::string nccl() const override { return describe_nccl(); }

 private:
  std::string cudnn_file_;
  std::string missing_part_;
};

}  // namespace
}  // namespace cnnbench::cuda

CNNBENCH_EXPORT const cnnbench::CudaModule* cnnbench_cuda_module(const char* build_identity) {
  static const cnnbench::cuda::Module module;
  return std::string_view(build_identity) == cnnbench::os::build_identity() ? &module : nullptr;
}
