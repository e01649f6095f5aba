#include <cudnn.h>

#include <string_view>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda_module.h"
#include "system/shared_library.h"
#include "system/version.h"

namespace cnnbench::cuda {
namespace {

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
};

}  // namespace
}  // namespace cnnbench::cuda

extern "C" __attribute__((visibility("default"))) const cnnbench::CudaModule* cnnbench_cuda_module(
    const char* build_identity) {
  static const cnnbench::cuda::Module module;
  return std::string_view(build_identity) == cnnbench::system::build_identity() ? &module : nullptr;
}
