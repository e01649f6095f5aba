// A CUDA module that is really the CPU. STANDIN_CUDNN_PROBLEM and STANDIN_REFUSAL break it,
// STANDIN_MEMORY_BYTES gives it less memory than the host has, and STANDIN_NAME renames it.
#include "backend/cpu/cpu_backend.h"
#include "backend/cuda_module.h"
#include "error/error.h"
#include "os/environment.h"
#include "os/shared_library.h"
#include "text/words.h"

namespace cnnbench {
namespace {

class CpuAsGpu : public Backend {
 public:
  explicit CpuAsGpu(int index) : device_(cpu_->device()) {
    device_.kind = DeviceKind::kGpu;
    const std::string name = os::environment("STANDIN_NAME");
    device_.name = name.empty() ? "Stand-in GPU" : name;
    device_.index = index;
    if (const auto bytes = leading_number(os::environment("STANDIN_MEMORY_BYTES"))) {
      device_.memory_bytes = device_.usable_bytes = static_cast<size_t>(*bytes);
    }
  }

  const DeviceInfo& device() const override { return device_; }
  Precision default_precision() const override { return Precision::kFp32; }
  void require(Precision precision) const override {
    if (precision != Precision::kFp32) {
      refuse("the stand-in has only fp32");
    }
  }
  size_t min_memory(const Plan& plan, const PrepareOptions& options) const override {
    return cpu_->min_memory(plan, options);
  }
  std::unique_ptr<Executable> prepare(const Plan& plan, const PrepareOptions& options) override {
    return cpu_->prepare(plan, options);
  }

 private:
  std::unique_ptr<Backend> cpu_ = open_cpu_backend(1);
  DeviceInfo device_;
};

// Its all-reduce is that of the module that CNNBENCH_NCCL names, with tests/standin/multi_gpu's
// NCCL.
class CpuProbeWithNccl : public Probe {
 public:
  double exponentiate(std::span<const float> x, std::span<float> y, int repeats) override {
    return cpu_->exponentiate(x, y, repeats);
  }
  double copy_seconds(Route route, size_t bytes, int repeats) override {
    return cpu_->copy_seconds(route, bytes, repeats);
  }
  std::unique_ptr<MemoryBlock> claim(uint32_t words) override { return cpu_->claim(words); }

  AllReduceTest all_reduce(ProcessGroup& process_group, int gpu_index, size_t count,
                           int repeats) override {
    auto* entry =
        os::SharedLibrary(os::environment("CNNBENCH_NCCL")).find<CudaModuleEntry>(kCudaModuleEntry);
    if (entry == nullptr) {
      return cpu_->all_reduce(process_group, gpu_index, count, repeats);
    }
    const std::unique_ptr<Backend> card = entry("")->open(gpu_index, 0);
    return entry("")->probe()->all_reduce(process_group, gpu_index, count, repeats);
  }

 private:
  std::unique_ptr<Probe> cpu_ = open_cpu_probe(1);
};

class StandinModule final : public CudaModule {
 public:
  std::unique_ptr<Backend> open(int gpu_index, double /*memory_fraction*/) const override {
    if (const std::string refusal = os::environment("STANDIN_REFUSAL"); !refusal.empty()) {
      throw Error(Status::kDevice, refusal);
    }
    return std::make_unique<CpuAsGpu>(gpu_index);
  }
  std::unique_ptr<Backend> describe(const Card& /*card*/) const override {
    refuse("the stand-in plans for no card");
  }
  std::unique_ptr<Probe> probe() const override { return std::make_unique<CpuProbeWithNccl>(); }
  CudaLibraries libraries(const CudaTarget& /*target*/) const override {
    return {"no CUDA", "no cuBLAS", "no cuDNN", os::environment("STANDIN_CUDNN_PROBLEM")};
  }
};

}  // namespace
}  // namespace cnnbench

CNNBENCH_EXPORT const cnnbench::CudaModule* cnnbench_cuda_module(const char* /*build_identity*/) {
  static const cnnbench::StandinModule module;
  return &module;
}
