#include "backend/cuda/cuda_backend.h"

#include <bit>
#include <climits>
#include <utility>

#include "backend/cuda/autotune/autotuner.h"
#include "backend/cuda/autotune/memory_fit.h"
#include "backend/cuda/cuda_executable.h"
#include "backend/cuda/nccl/communicator.h"
#include "backend/cuda/runtime/watchdog.h"
#include "os/gpu_facts.h"
#include "os/system.h"
#include "text/words.h"

namespace cnnbench::cuda {
namespace {

// This memory is kept free for the engines' code, which is loaded on first use, and for the graphs.
constexpr size_t kCodeBytes = size_t{256} << 20;
constexpr size_t kGraphBytes = size_t{128} << 20;
// This estimates the memory of a context and the library handles on a card that is only described.
constexpr size_t kContextBytes = size_t{512} << 20;
// Our kernels and many of cuDNN's index a tensor's values with 31 bits.
constexpr int64_t kMaxTensorValues = INT_MAX;

// The last 512 MiB of a GTX 970 are several times slower than the rest. The memory that is kept
// free anyway covers most of them, and this is what remains.
size_t slow_bytes(const DeviceInfo& device) {
  return device.name.ends_with("GTX 970") ? (size_t{512} << 20) - kCodeBytes - kGraphBytes : 0;
}

// A real card and a described card share this class, which does everything up to the choice of
// engines.
class CudaBackend : public Backend {
 public:
  explicit CudaBackend(DeviceInfo device) : device_(std::move(device)) {
    require_cudnn_for(device_);
  }

  const DeviceInfo& device() const override { return device_; }

  Precision default_precision() const override {
    return device_.compute_capability >= 80 ? Precision::kTf32 : Precision::kFp32;
  }

  void require(Precision precision) const override {
    const int capability = device_.compute_capability;
    if (precision == Precision::kFp64) {
      refuse("a GPU does not train in fp64");
    }
    if (capability < 80 && (precision == Precision::kTf32 || precision == Precision::kBf16)) {
      refuse("{} needs compute capability 8.0, and the {} has {}.{}: use fp32 or fp16",
             to_string(precision), device_.name, capability / 10, capability % 10);
    }
  }

  size_t min_memory(const Plan& plan, const PrepareOptions& options) const override {
    const Layout layout = choose_layout(plan, device_.compute_capability, options.layout);
    for (const Storage& storage : layout.storages) {
      if (storage.padded.size() > kMaxTensorValues) {
        return kBeyondIndexing;
      }
    }
    const Program program = smallest_program(plan, layout, device_, options);
    return arena_bytes(program, options.reuse) + kMinWorkspaceLimit;
  }

  std::unique_ptr<Executable> prepare(const Plan& plan, const PrepareOptions& options) override {
    Choices report;
    if (const std::vector<std::string> names = disabled_methods(); !names.empty()) {
      report.notes.push_back(
          fmt::format("CNNBENCH_WITHOUT leaves out {}, which may cost speed.", join(names, ", ")));
    }
    const std::unique_ptr<EngineChooser> engines = make_chooser(options, report);
    Settings settings = fastest_settings(device_, options);
    settings.pdl = settings.pdl && streams() != nullptr && gpu::supports_pdl();
    settings.runs_beside_nccl = streams() != nullptr && streams()->communicator;
    const MemoryBudget memory{slow_bytes(device_), [this] { return room(); }};
    Program program = fit_program(plan, device_, options, settings, memory, *engines, report.notes);
    return make_executable(std::move(program), options.reuse, streams(), device_.compute_capability,
                           report);
  }

 protected:
  void set_usable_bytes(size_t bytes) { device_.usable_bytes = bytes; }

 private:
  // Returns the bytes that an arena may take now that its engines' code is loaded.
  virtual size_t room() const { return device_.usable_bytes; }
  virtual const Streams* streams() const = 0;
  virtual std::unique_ptr<EngineChooser> make_chooser(const PrepareOptions& options,
                                                      Choices& report) = 0;

  DeviceInfo device_;
};

DeviceInfo ask_card(int index) {
  forget_abandoned_gpu();
  check(cudaSetDevice(index), "opening the GPU");
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "asking about the GPU");
  look_for_watchdog(index, 10 * properties.major + properties.minor);
  NamedValues libraries = library_versions();
  if (const std::string release = os::nvidia_driver_release(); !release.empty()) {
    libraries.insert(libraries.begin(), {"driver", release});
  }
  return {.kind = DeviceKind::kGpu,
          .name = properties.name,
          .index = index,
          .memory_bytes = properties.totalGlobalMem,
          .compute_capability = 10 * properties.major + properties.minor,
          .sm_count = properties.multiProcessorCount,
          .libraries = libraries};
}

// Returns zero on Linux and under TCC.
uint64_t luid_of(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "asking about the GPU");
  return os::kSystem.has_driver_models && properties.tccDriver == 0
             ? std::bit_cast<uint64_t>(properties.luid)
             : 0;
}

class RealCard : public CudaBackend {
 public:
  RealCard(int index, double memory_fraction)
      : CudaBackend(ask_card(index)),
        streams_{StreamContext(device().sm_count,
                               is_disabled("priority") ? Priority::kLow : Priority::kHigh),
                 StreamContext(device().sm_count)} {
    const double share = memory_fraction > 0 ? memory_fraction : 1;
    set_usable_bytes(std::min(static_cast<size_t>(device().memory_bytes * share),
                              free_bytes_less(kCodeBytes + kGraphBytes)));
  }

  NamedValues join_process_group(ProcessGroup& process_group) override {
    if (!streams_.communicator) {
      streams_.communicator = std::make_shared<Communicator>(process_group, device().index);
      set_usable_bytes(std::min(device().usable_bytes, free_bytes_less(kCodeBytes + kGraphBytes)));
    }
    return {{"NCCL", streams_.communicator->version()}};
  }

 private:
  // Under WDDM, CUDA counts memory as free that Windows would not let this process keep on the
  // card.
  size_t free_bytes_less(size_t reserve) const {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    check(cudaMemGetInfo(&free_bytes, &total_bytes), "asking for free memory");
    if (const std::optional<os::VideoMemory> video = os::video_memory(luid_)) {
      const uint64_t budget = video->card_budget_bytes;
      free_bytes = std::min<size_t>(free_bytes, budget - std::min(budget, video->card_bytes));
    }
    return free_bytes - std::min(free_bytes, reserve);
  }

  size_t room() const override {
    return std::min(device().usable_bytes, free_bytes_less(kGraphBytes));
  }

  const Streams* streams() const override { return &streams_; }

  std::unique_ptr<EngineChooser> make_chooser(const PrepareOptions& options,
                                              Choices& report) override {
    return make_autotuner(cache_, streams_.main, streams_.side.stream(), options, report);
  }

  uint64_t luid_ = luid_of(device().index);
  Streams streams_;
  // All plans share one cache, so that they use the same engines even if no file can be saved.
  TuningCache cache_{device()};
};

class DescribedCard : public CudaBackend {
 public:
  explicit DescribedCard(const Card& card)
      : CudaBackend({.kind = DeviceKind::kGpu,
                     .name = card.name,
                     .memory_bytes = static_cast<size_t>(card.memory_mebibytes) << 20,
                     .compute_capability = card.compute_capability,
                     .sm_count = card.sm_count,
                     .libraries = library_versions()}),
        card_(card) {
    set_usable_bytes(device().memory_bytes - kContextBytes - kCodeBytes - kGraphBytes);
  }

 private:
  const Streams* streams() const override { return nullptr; }

  std::unique_ptr<EngineChooser> make_chooser(const PrepareOptions& options,
                                              Choices& report) override {
    report.notes.emplace_back(
        "These are cuDNN's first choices for an idle card. A real run times its "
        "engines and fusions, and may take others.");
    return make_heuristic_chooser(card_, options);
  }

  Card card_;
};

}  // namespace

std::unique_ptr<Backend> open_backend(int gpu_index, double memory_fraction) {
  return std::make_unique<RealCard>(gpu_index, memory_fraction);
}

std::unique_ptr<Backend> describe_backend(const Card& card) {
  return std::make_unique<DescribedCard>(card);
}

}  // namespace cnnbench::cuda
