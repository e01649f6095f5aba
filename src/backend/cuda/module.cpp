#include <cudnn.h>

#include <string_view>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/cuda_probe.h"
#include "backend/cuda/libraries.h"
#include "backend/cuda_module.h"
#include "system/shared_library.h"
#include "system/version.h"

namespace cnnbench::cuda {
namespace {

// cuDNN opens its parts on first use, and aborts the program if one does not load.
std::string missing_part_of_cudnn(const std::string& file) {
  const std::string folder = file.substr(0, file.rfind('/') + 1);
  for (const char* part :
       {"graph", "engines_precompiled", "engines_runtime_compiled", "heuristic"}) {
    const std::string name = fmt::format("libcudnn_{}.so.9", part);
    const system::SharedLibrary beside(folder + name);
    if (!beside && !system::SharedLibrary(name)) {
      return fmt::format(
          "{} needs {}, which does not load ({}): install what is missing, or all of cuDNN 9 again",
          file, name, beside.problem());
    }
  }
  return "";
}

std::string cudnn_mismatch(const std::string& file, const CudaTarget& target) {
  const auto major = static_cast<int>(cudnnGetCudartVersion() / 1000);
  if (major > target.driver_cuda_version / 1000) {
    return fmt::format("{} is for CUDA {}, which this driver cannot run: use cuDNN for CUDA {}",
                       file, major, CUDART_VERSION / 1000);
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
  // cuDNN opens its parts by name, so LD_LIBRARY_PATH could hand it those of another release. Each
  // part here needs those before it.
  Module() {
    for (const char* part : {"libcudnn_graph", "libcudnn_engines_", "libcudnn_heuristic"}) {
      system::load_siblings(reinterpret_cast<const void*>(&cudnnGetVersion), part, ".so.9");
    }
  }

  std::unique_ptr<Backend> open(int gpu_index, double memory_fraction) const override {
    return open_backend(gpu_index, memory_fraction);
  }
  std::unique_ptr<Backend> describe(const Card& card) const override {
    return describe_backend(card);
  }
  std::unique_ptr<Probe> probe() const override { return open_probe(); }

  CudaLibraries libraries(const CudaTarget& target) const override {
    const std::string cublas_name = fmt::format("libcublasLt.so.{}", CUDART_VERSION / 1000);
    const std::string cudnn = system::SharedLibrary("libcudnn.so.9").file_of("cudnnGetVersion");
    CudaLibraries found{
        .cuda = fmt::format("{}.{}, linked into the module", CUDART_VERSION / 1000,
                            CUDART_VERSION % 1000 / 10),
        .cublas = fmt::format("{}, {}", dotted_version(cublasLtGetVersion()),
                              system::SharedLibrary(cublas_name).file_of("cublasLtGetVersion")),
        .cudnn_problem = missing_part_of_cudnn(cudnn)};
    if (found.cudnn_problem.empty()) {
      found.cudnn = fmt::format("{}, {}", dotted_version(cudnnGetVersion()), cudnn);
      found.cudnn_problem = cudnn_mismatch(cudnn, target);
    }
    return found;
  }
};

}  // namespace
}  // namespace cnnbench::cuda

extern "C" __attribute__((visibility("default"))) const cnnbench::CudaModule* cnnbench_cuda_module(
    const char* build_identity) {
  static const cnnbench::cuda::Module module;
  return std::string_view(build_identity) == cnnbench::system::build_identity() ? &module : nullptr;
}
