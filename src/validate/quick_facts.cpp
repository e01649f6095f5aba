#include <algorithm>
#include <bit>

#include "analysis/statistics.h"
#include "error/error.h"
#include "nvidia/gpu_properties.h"
#include "os/stopwatch.h"
#include "validate/quick.h"

// The measuring half of `quick`.
namespace cnnbench {
namespace {

constexpr double kAllRowsSeconds = 36;
constexpr double kMaxRowSeconds = 5;
constexpr double kCpuReferenceSeconds = 2;
// What a row is taken to need besides its timed steps, until one has been measured.
constexpr double kUsualSetUpSeconds = 3;
constexpr int kLargestProduct = 4096;

struct QuickInterrupted {};

bool has_precision(const Backend& backend, Precision precision) {
  try {
    backend.require(precision);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// A large model's own batch would take a few cores many seconds for each step.
int64_t first_batch(const QuickWork& work, const DeviceInfo& device) {
  constexpr int64_t kLargeModelMacs = 100'000'000;
  constexpr int64_t kLeastCpuBatch = 8;
  const int64_t own = work.training.batch_size;
  if (device.is_gpu() || work.model.graph.forward_macs() < kLargeModelMacs) {
    return own;
  }
  const int64_t for_threads = std::bit_ceil(2 * static_cast<unsigned>(device.threads));
  return std::min(own, std::max(for_threads, kLeastCpuBatch));
}

class QuickGathering {
 public:
  QuickGathering(const ChosenDevice& device, const QuickSettings& settings,
                 const QuickWatcher& watcher)
      : device_(device),
        settings_(settings),
        watcher_(watcher),
        precisions_(fast_precisions(*device.backend, device.gpu.get())),
        facts_{.card = {.on_gpu = device.gpu != nullptr,
                        .gpu = device.gpu ? *device.gpu : nvidia::Gpu{}}} {
    const size_t rows = precisions_.size() * settings.timed.size();
    row_seconds_ = settings.row_seconds.value_or(std::min(kAllRowsSeconds / rows, kMaxRowSeconds));
    waiting_rows_.assign(rows, row_seconds_);
    if (facts_.card.on_gpu) {
      waiting_rows_.resize(rows + settings.timed.size(), cpu_seconds());
    }
  }

  QuickFacts gather() {
    try {
      if (check_steps()) {
        time_device();
        if (facts_.card.on_gpu) {
          measure_rates();
          time_cpu();
        }
      }
    } catch (const QuickInterrupted&) {
      facts_.is_interrupted = true;
    }
    return facts_;
  }

 private:
  double cpu_seconds() const { return std::min(row_seconds_, kCpuReferenceSeconds); }

  double waiting_seconds() const {
    const double set_up = set_up_seconds_.empty() ? kUsualSetUpSeconds : mean(set_up_seconds_);
    double seconds = 0;
    for (const double timed : waiting_rows_) {
      seconds += set_up + timed;
    }
    return seconds;
  }

  // `own_seconds` are those that the present work needs after its set-up.
  Progress progress_of(const std::string& start, double own_seconds = 0) const {
    return [this, start, own_seconds](const std::string& activity) {
      if (watcher_.interrupted()) {
        throw QuickInterrupted{};
      }
      watcher_.progress(start + activity, own_seconds + waiting_seconds());
    };
  }

  bool check_steps() {
    for (const Precision precision : precisions_) {
      Training training = settings_.checked.training;
      training.precision = precision;
      const Progress progress = progress_of(fmt::format("A step in {}: ", to_string(precision)));
      progress("Setting up");
      const CheckResult result = check_step(*device_.backend, settings_.checked.model.graph,
                                            training, {.progress = progress});
      if (!result.passed()) {
        facts_.wrong_result = fmt::format("in {}, {}", to_string(precision), result.failures[0]);
        return false;
      }
      facts_.checked_precisions.emplace_back(to_string(precision));
    }
    return true;
  }

  void time_device() {
    for (const QuickWork& work : settings_.timed) {
      for (const Precision precision : precisions_) {
        time_row(device_, work, precision, facts_.runs);
      }
    }
    if (facts_.runs.empty()) {
      fail(Status::kOutOfMemory, "no model fits. {}", facts_.notes.back());
    }
  }

  void measure_rates() {
    const Progress progress = progress_of("");
    Backend& backend = *device_.backend;
    facts_.card.gemm[0].value = measure_gemm(backend, Precision::kFp32, progress, kLargestProduct);
    progress("Timing memory");
    facts_.card.memory_bytes_per_sec.value =
        memory_bytes_per_sec(*open_probe(device_), backend.device().usable_bytes);
  }

  // A GPU's result stands even if the CPU's libraries do not load.
  void time_cpu() {
    ChosenDevice cpu;
    try {
      cpu = choose_device({.kind = DeviceRequest::Kind::kCpu, .threads = settings_.cpu_threads});
    } catch (const Error& error) {
      facts_.notes.push_back(fmt::format("The CPU was not timed: {}", error.what()));
      return;
    }
    for (const QuickWork& work : settings_.timed) {
      time_row(cpu, work, Precision::kFp32, facts_.cpu_runs);
    }
  }

  // Takes the first waiting row, and adds its run to `runs` unless it does not fit.
  void time_row(const ChosenDevice& device, const QuickWork& work, Precision precision,
                std::vector<record::Record>& runs) {
    const double seconds = waiting_rows_.front();
    waiting_rows_.erase(waiting_rows_.begin());
    const DeviceInfo& info = device.backend->device();
    const std::string name = fmt::format("{} in {}{}", work.model.name, to_string(precision),
                                         &device == &device_ ? "" : " on the CPU");
    BenchmarkSettings run{.training = work.training,
                          .num_batches = kMaxBatches,
                          .prepare = {.progress = progress_of(name + ": ", seconds)},
                          .gpu = device.gpu.get(),
                          .label = settings_.label,
                          .duration_seconds = seconds,
                          .readings = &facts_.card.readings};
    run.training.precision = precision;
    run.training.batch_size =
        settings_.chooses_batches ? first_batch(work, info) : work.training.batch_size;
    const Stopwatch stopwatch;
    std::optional<record::Record> record = run_what_fits(*device.backend, work.model, run, name);
    if (!record) {
      return;
    }
    set_up_seconds_.push_back(std::max(stopwatch.seconds() - seconds, 0.0));
    // The system knows only the peak of the whole process, which an earlier row may have set.
    record->peak_memory_bytes = info.is_gpu() ? record->peak_memory_bytes : 0;
    if (!device.fallback.empty()) {
      record->notes.push_back(device.fallback);
    }
    watcher_.measured(runs.emplace_back(std::move(*record)));
  }

  std::optional<record::Record> run_what_fits(Backend& backend, const Model& model,
                                              BenchmarkSettings run, const std::string& name) {
    const std::string start = name + ": ";
    const double later_seconds = waiting_seconds();
    const BenchmarkWatcher watcher{
        .interrupted = watcher_.interrupted, .advanced = [&](Advance advance) {
          advance.seconds_left = advance.seconds_left.value_or(run.duration_seconds);
          watcher_.advanced(advance, start, later_seconds);
        }};
    for (int64_t& batch_size = run.training.batch_size;; batch_size /= 2) {
      try {
        run.prepare.progress("Setting up");
        record::Record record = run_benchmark(backend, model, run, watcher);
        if (!record.complete) {
          throw QuickInterrupted{};
        }
        return record;
      } catch (const Error& error) {
        if (error.status() != Status::kOutOfMemory) {
          throw;
        }
        if (batch_size == 1 || !settings_.chooses_batches) {
          facts_.notes.push_back(fmt::format("Left out {}: {}", name, error.what()));
          return std::nullopt;
        }
      }
    }
  }

  const ChosenDevice& device_;
  const QuickSettings& settings_;
  const QuickWatcher& watcher_;
  std::vector<Precision> precisions_;
  QuickFacts facts_;
  double row_seconds_ = 0;
  std::vector<double> waiting_rows_;    // the seconds to time, for each row that has not begun
  std::vector<double> set_up_seconds_;  // what each finished row took besides those
};

}  // namespace

// A CPU refuses a precision that it has no instructions for. A GPU takes fp16 even without tensor
// cores, and is then hardly faster than in fp32.
std::vector<Precision> fast_precisions(const Backend& backend, const nvidia::Gpu* gpu) {
  const bool has_tensor_cores =
      gpu != nullptr && gpu->cuda && nvidia::peak_rates(*gpu->cuda).tensor_flops_per_sec > 0;
  std::vector<Precision> precisions = {backend.default_precision()};
  for (const Precision precision : {Precision::kFp16, Precision::kBf16}) {
    if ((has_tensor_cores || !backend.device().is_gpu()) && has_precision(backend, precision)) {
      precisions.push_back(precision);
    }
  }
  return precisions;
}

QuickFacts gather_quick_facts(const ChosenDevice& device, const QuickSettings& settings,
                              const QuickWatcher& watcher) {
  return QuickGathering(device, settings, watcher).gather();
}

}  // namespace cnnbench
