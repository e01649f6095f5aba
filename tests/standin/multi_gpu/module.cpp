// The CUDA back end on the stand-in, as a module for the unchanged program. STANDIN_ODD_GPU makes
// gpu:1 unlike the others: "old" stores its tensors otherwise, and "no_graphs" cannot capture.
#include <standin/control.h>

#include <cstdio>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda_module.h"
#include "os/environment.h"
#include "os/shared_library.h"

namespace cnnbench {
namespace {

void report_violations() {
  for (const std::string& violation : standin::violations()) {
    std::fprintf(stderr, "stand-in: %s\n", violation.c_str());
    std::_Exit(99);
  }
}

class ModuleOnStandin final : public CudaModule {
 public:
  std::unique_ptr<Backend> open(int gpu_index, double memory_fraction) const override {
    const std::string oddity = gpu_index == 1 ? os::environment("STANDIN_ODD_GPU") : "";
    standin::reset({.compute_capability = oddity == "old" ? 61 : 90, .index = gpu_index},
                   gpu_index + 1);
    standin::faults().capture_fails = oddity == "no_graphs";
    std::atexit(report_violations);
    return cuda::open_backend(gpu_index, memory_fraction);
  }
  std::unique_ptr<Backend> describe(const Card& card) const override {
    return cuda::describe_backend(card);
  }
  std::unique_ptr<Probe> probe() const override { return cuda::open_probe(); }
  CudaLibraries libraries(const CudaTarget& /*target*/) const override { return {}; }
};

}  // namespace
}  // namespace cnnbench

CNNBENCH_EXPORT const cnnbench::CudaModule* cnnbench_cuda_module(const char* /*build_identity*/) {
  static const cnnbench::ModuleOnStandin module;
  return &module;
}
