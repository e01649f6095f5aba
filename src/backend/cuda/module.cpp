#include <string_view>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda_module.h"
#include "system/version.h"

namespace cnnbench::cuda {
namespace {

class Module final : public CudaModule {
 public:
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
