#include <algorithm>

#include "error/current_error.h"
#include "error/error.h"
#include "harness/benchmark.h"
#include "harness/steps/setup.h"
#include "nvidia/gpu_properties.h"
#include "nvidia/gpu_sampler.h"
#include "os/stopwatch.h"
#include "validate/multi_gpu_validation.h"
#include "validate/validation.h"

// The measuring half of `validate`. validation.h says how to add a check.
namespace cnnbench {
namespace {

// The host repeats the checked step in fp64, which at a full batch would take minutes.
constexpr int64_t kMaxCheckedBatch = 4;
constexpr double kRunSeconds = 4;
constexpr int kQuickGpuGemmSize = 4096;
constexpr int kQuickCpuGemmSize = 1024;
// A host takes seconds to hand out gigabytes.
constexpr size_t kQuickHostBytes = size_t{512} << 20;
constexpr double kUsualShareOfGemm = 0.3;

struct GatheringInterrupted {};

class Gathering {
 public:
  Gathering(const ChosenDevice& device, const ValidationSettings& settings,
            const GatheringWatcher& watcher)
      : device_(device),
        backend_(*device.backend),
        settings_(settings),
        watcher_(watcher),
        progress_([&watcher](const std::string& activity) {
          if (watcher.interrupted()) {
            throw GatheringInterrupted{};
          }
          watcher.progress(activity);
        }),
        facts_{.on_gpu = device.gpu != nullptr,
               .gpu = device.gpu ? *device.gpu : nvidia::Gpu{},
               .is_partial = true} {
    if (facts_.on_gpu) {
      xids_.emplace(facts_.gpu);
    }
  }

  ValidationFacts gather() {
    // Ranks take turns, because the check uses all of the host's cores and gigabytes of memory.
    take_turn_at(*settings_.process_group, Stage::kCheck);
    measure(facts_.step, "Checking a step", [&] { return check_small_step(); });
    barrier_at(*settings_.process_group, Stage::kChecked);
    measure(facts_.memory, "Testing memory", [&] { return test_own_memory(); });
    gather_rates();
    barrier_at(*settings_.process_group, Stage::kModel);
    measure(facts_.run, "Timing the model", [&] { return run_model(); });
    if (!settings_.floors.baseline.empty() && facts_.run.value) {
      const record::Record& first = *facts_.run.value;
      measure(facts_.comparison, "Comparing", [&] { return compare_with_baseline(first); });
    }
    gather_burn_in();
    if (facts_.gpu.nvml) {
      facts_.gpu_after = nvidia::ask_nvml_about(facts_.gpu.nvml->index);
    }
    if (xids_) {
      facts_.xids = xids_->so_far();
      facts_.machine = nvidia::survey_gpus();
    }
    facts_.is_partial = false;
    return facts_;
  }

 private:
  size_t usable_bytes() const {
    const size_t bytes = backend_.device().usable_bytes;
    return settings_.is_quick && !facts_.on_gpu ? std::min(bytes, kQuickHostBytes) : bytes;
  }

  template <class T>
  void measure(Measured<T>& fact, const char* activity, const auto& work) {
    if (!facts_.stopped.empty()) {
      return;
    }
    try {
      progress_(activity);
      fact.value = work();
    } catch (const GatheringInterrupted&) {
      facts_.stopped = "interrupted";
    } catch (const std::exception&) {
      const Error error = current_error(/*memory_advice=*/"");
      fact = {.problem = error.what(), .status = error.status()};
    }
    if (fact.status == Status::kDevice) {
      facts_.stopped = "not run, since the device had failed";
    } else if (watcher_.measured) {
      watcher_.measured(facts_);
    }
  }

  CheckResult check_small_step() const {
    Training training = settings_.training;
    training.batch_size = std::min(training.batch_size, kMaxCheckedBatch);
    return check_step(backend_, settings_.model.graph, training, {.progress = progress_});
  }

  std::unique_ptr<nvidia::GpuSampler> start_sampler() const {
    return facts_.gpu.nvml ? std::make_unique<nvidia::GpuSampler>(facts_.gpu.nvml->index) : nullptr;
  }

  void refuse_if_quick() const {
    if (settings_.is_quick) {
      refuse("not run with --quick");
    }
  }

  // If the libraries lack a precision other than fp32, it is skipped as if the card lacked it.
  GemmRate gemm_rate(Precision precision) const {
    if (precision != Precision::kFp32) {
      refuse_if_quick();
    }
    try {
      return settings_.is_quick
                 ? measure_gemm(backend_, precision, progress_,
                                facts_.on_gpu ? kQuickGpuGemmSize : kQuickCpuGemmSize)
                 : measure_gemm(backend_, precision, progress_);
    } catch (const Unsupported& error) {
      if (precision == Precision::kFp32) {
        throw;
      }
      refuse("{}", error.what());
    }
  }

  void gather_rates() {
    for (size_t i = 0; i < kGemmPrecisions.size(); ++i) {
      measure(facts_.gemm[i], "Timing products", [&] { return gemm_rate(kGemmPrecisions[i]); });
    }
    measure(facts_.memory_bytes_per_sec, "Timing memory",
            [&] { return memory_bytes_per_sec(*open_probe(device_), usable_bytes()); });
    if (!facts_.on_gpu) {
      return;
    }
    // Ranks take turns, because GPUs behind one PCIe switch share its link to the host.
    take_turn_at(*settings_.process_group, Stage::kCopies);
    const auto sampler = start_sampler();
    measure(facts_.host_copies, "Timing copies",
            [&] { return measure_host_copies(*open_probe(device_), usable_bytes()); });
    if (sampler) {
      facts_.copy_readings = sampler->finish();
    }
  }

  // Windows may put some of the blocks into system memory, where they say nothing about the card.
  MemoryTest test_own_memory() const {
    uint64_t spilled = 0;
    MemoryTest test = test_memory(*open_probe(device_), settings_.memory_fraction * usable_bytes(),
                                  [&](const std::string& activity) {
                                    progress_(activity);
                                    spilled = std::max(spilled, spilled_bytes(facts_.gpu));
                                  });
    test.spilled_bytes = spilled;
    return test;
  }

  // This rate only sizes later work. Without a measurement it is zero, which gives the smallest
  // size.
  double gemm_flops_per_sec() const {
    const auto* at = std::ranges::find(kGemmPrecisions, settings_.training.precision);
    const GemmRate in_fp32 = facts_.gemm[0].value.value_or(GemmRate{});
    return facts_.gemm.at(at - kGemmPrecisions.begin()).value.value_or(in_fp32).flops_per_sec;
  }

  record::Record run_model() const {
    refuse_if_quick();
    const Graph& graph = settings_.model.graph;
    // The run then notes a spill. Its sensors are not read, since the burn-in does that.
    const nvidia::Gpu only_cuda{facts_.gpu.cuda};
    BenchmarkSettings run{
        .training = settings_.training, .prepare = {.progress = progress_}, .gpu = &only_cuda};
    int64_t& batch_size = run.training.batch_size;
    const int64_t largest =
        settings_.may_shrink_batch ? largest_batch(backend_, graph, run.training, {}) : batch_size;
    while (batch_size > std::max<int64_t>(largest, 1)) {
      batch_size /= 2;
    }
    const double step_flops = 6.0 * std::max<int64_t>(graph.forward_macs(), 1) * batch_size;
    run.num_batches = static_cast<int64_t>(std::clamp(
        kRunSeconds * kUsualShareOfGemm * gemm_flops_per_sec() / step_flops, 10.0, 200.0));
    if (!facts_.on_gpu) {
      run.num_warmup_batches = 2;
    }
    const auto advanced = [&](const Advance& advance) {
      if (watcher_.interrupted()) {
        throw GatheringInterrupted{};
      }
      watcher_.advanced(advance);
    };
    return run_benchmark(backend_, settings_.model, run, {.advanced = advanced});
  }

  analysis::Comparison compare_with_baseline(const record::Record& first) const {
    const Floors& floors = settings_.floors;
    return analysis::compare_until_decided(floors.baseline, first, floors.threshold,
                                           floors.max_runs, [&] { return run_model(); });
  }

  // Returns a text like ", 71 C, 0 errors". A wrong bit ends the burn-in, so the errors are those
  // that the driver has counted.
  std::string card_state() {
    const std::optional<nvidia::ManagedGpu> now =
        facts_.gpu.nvml ? nvidia::ask_nvml_about(facts_.gpu.nvml->index) : std::nullopt;
    const auto ecc_errors = [](const std::optional<nvidia::ManagedGpu>& gpu) {
      const auto errors = gpu ? gpu->ecc_errors.value_or(nvidia::EccErrors{}) : nvidia::EccErrors{};
      return static_cast<int64_t>(errors.corrected + errors.uncorrected);
    };
    const int64_t errors =
        std::max<int64_t>(ecc_errors(now) - ecc_errors(facts_.gpu.nvml), 0) +
        (xids_ ? std::ssize(xids_->so_far().during.value_or(std::vector<int>())) : 0);
    const std::optional<double> celsius = now ? now->reading.temperature_c : std::nullopt;
    return fmt::format("{}, {} error{}", celsius ? fmt::format(", {:.0f} C", *celsius) : "", errors,
                       errors == 1 ? "" : "s");
  }

  void gather_burn_in() {
    std::unique_ptr<nvidia::GpuSampler> sampler;
    std::string state;
    std::optional<Stopwatch> since_state;
    const auto progress = [&](const std::string& activity) {
      if (since_state && watcher_.measured && (state.empty() || since_state->seconds() > 2)) {
        state = card_state();
        since_state.emplace();
      }
      progress_(activity + state);
    };
    measure(facts_.burn_in, "Preparing the burn-in", [&] {
      return burn_in(backend_,
                     size_burn_in(backend_, settings_.training.precision, gemm_flops_per_sec()),
                     settings_.burn_in_seconds, progress, [&] {
                       barrier_at(*settings_.process_group, Stage::kBurnIn);
                       sampler = start_sampler();
                       since_state.emplace();
                     });
    });
    if (sampler) {
      facts_.readings = sampler->finish();
    }
  }

  const ChosenDevice& device_;
  Backend& backend_;
  const ValidationSettings& settings_;
  const GatheringWatcher& watcher_;
  Progress progress_;
  ValidationFacts facts_;
  std::optional<nvidia::XidWatcher> xids_;
};

}  // namespace

ValidationFacts gather_facts(const ChosenDevice& device, const ValidationSettings& settings,
                             const GatheringWatcher& watcher) {
  return Gathering(device, settings, watcher).gather();
}

}  // namespace cnnbench
