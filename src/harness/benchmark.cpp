#include "harness/benchmark.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>

#include "harness/config_record.h"
#include "harness/layer_rows.h"
#include "harness/setup.h"
#include "harness/step_dump.h"
#include "harness/step_loop.h"
#include "harness/step_trace.h"
#include "harness/telemetry.h"
#include "plan/lower.h"
#include "system/host.h"
#include "system/output_file.h"
#include "system/stopwatch.h"
#include "system/version.h"

namespace cnnbench {
namespace {

constexpr double kClockRaisingSeconds = 1;
constexpr double kShortSpanSeconds = 2;
constexpr double kLayerPassSeconds = 5;

struct Interrupted {};

class Run {
 public:
  Run(Backend& backend, const Model& model, const BenchmarkSettings& settings,
      const BenchmarkWatcher& watcher)
      : backend_(backend),
        model_(model),
        settings_(settings),
        watcher_(watcher),
        plan_(lower(model.graph, settings.training)) {
    record_.config = config_record(model, settings, backend.device().threads);
    record_.device = device_record(backend.device());
    record_.environment = {system::version(), system::cpu_name(), system::operating_system(),
                           fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
                           backend.device().libraries};
    record_.model = {model.graph.parameters(), model.graph.forward_macs()};
    record_.step_flops = flops(plan_, Group{0, static_cast<int>(plan_.steps.size())});
  }

  record::Record measure() {
    try {
      set_up_device();
    } catch (const Interrupted&) {
      return record_;
    }
    watcher_.set_up(record_);
    warm_up();
    if (!watcher_.interrupted()) {
      watcher_.warmed_up();
      time_steps();
    }
    const bool on_gpu = record_.device.kind == "gpu";
    record_.peak_memory_bytes =
        on_gpu ? executable_->choices().memory_bytes : system::peak_resident_bytes();
    // Before the passes below, which may train on.
    if ((is_tested() || settings_.weights != nullptr) && !watcher_.interrupted()) {
      save_weights(plan_, *executable_, weights());
    }
    if (settings_.time_layers && !record_.step_seconds.empty()) {
      time_layers();
    }
    if (!settings_.trace_path.empty() && !watcher_.interrupted()) {
      system::write_file(settings_.trace_path,
                         trace_text(plan_, executable_->choices().operations,
                                    executable_->time_operations(), record_.device.name));
    }
    const std::vector<std::string>& notes = executable_->choices().notes;
    record_.notes.insert(record_.notes.begin(), notes.begin(), notes.end());
    if (is_tested() && !watcher_.interrupted()) {
      test();
    }
    record_.complete = !watcher_.interrupted();
    return record_;
  }

 private:
  Weights& weights() { return settings_.weights != nullptr ? *settings_.weights : own_weights_; }
  bool is_tested() const { return settings_.data.test && plan_.training.pretrained_layer == 0; }

  PrepareOptions interruptible_options() const {
    PrepareOptions options = settings_.prepare;
    options.progress = [this](const std::string& activity) {
      if (watcher_.interrupted()) {
        throw Interrupted{};
      }
      settings_.prepare.progress(activity);
    };
    return options;
  }

  void set_up_device() {
    const Stopwatch stopwatch;
    const PrepareOptions options = interruptible_options();
    require_fit(backend_, model_.graph, plan_.training, options);
    executable_ = set_up(backend_, plan_, options);
    load_weights(plan_, weights(), *executable_);
    record_.config.arithmetic = executable_->choices().arithmetic;
    record_.config.data_format = executable_->choices().layout;
    record_.setup_seconds = stopwatch.seconds();
  }

  // The run's first step is taken alone where it is to be dumped.
  Span take_steps(int64_t count, const char* stage,
                  const std::function<void(const StepResult&)>& on_step) {
    if (dumped_ || settings_.dump_path.empty() || count == 0) {
      return run_steps(*executable_, count, stage, on_step, watcher_.interrupted);
    }
    const Span first = run_steps(*executable_, 1, stage, on_step, [] { return false; });
    write_step_dump(settings_.dump_path, model_, plan_, backend_.device(), *executable_);
    dumped_ = true;
    const Span rest = take_steps(count - 1, stage, on_step);
    return {first.steps + rest.steps, first.device_seconds + rest.device_seconds,
            first.host_seconds + rest.host_seconds};
  }

  void warm_up() {
    const Stopwatch stopwatch;
    if (!settings_.num_warmup_batches) {
      executable_->raise_clocks(kClockRaisingSeconds);
    }
    take_steps(record_.config.num_warmup_batches, "warm-up", [&](const StepResult& result) {
      record_.warmup_loss.push_back(result.loss + result.decay_loss);
    });
    record_.warmup_seconds = stopwatch.seconds();
  }

  void time_steps() {
    record_.step_seconds.reserve(settings_.num_batches);
    record_.loss.reserve(settings_.num_batches);
    TelemetryRecorder telemetry(settings_.gpu);
    const Span span = take_steps(settings_.num_batches, "timed", [&](const StepResult& result) {
      record_.step_seconds.push_back(result.seconds);
      record_.loss.push_back(result.loss + result.decay_loss);
      count_operations(executable_->last_operation_seconds());
      watcher_.stepped(result);
    });
    telemetry.finish(record_);
    if (span.steps > 0) {
      record_.images_per_sec = span.steps * plan_.training.batch_size / elapsed_seconds(span);
    }
  }

  // A GPU's own clock is trusted only while the host's agrees with it.
  double elapsed_seconds(const Span& span) {
    double seconds = record_.device.kind == "gpu" ? span.device_seconds : span.host_seconds;
    if (std::abs(span.host_seconds - span.device_seconds) > 0.02 * seconds + 0.005) {
      seconds = std::max(span.host_seconds, span.device_seconds);
      record_.notes.push_back(
          fmt::format("The steps add up to {:.3f} s and the host's clock says {:.3f} s; the total "
                      "uses the longer.",
                      span.device_seconds, span.host_seconds));
    }
    if (seconds < kShortSpanSeconds) {
      record_.notes.push_back(fmt::format(
          "The timed span was short ({:.2g} s); more --num_batches give a steadier figure.",
          seconds));
    }
    return seconds;
  }

  void count_operations(std::span<const double> seconds) {
    operation_seconds_.resize(seconds.size());
    std::ranges::transform(seconds, operation_seconds_, operation_seconds_.begin(), std::plus());
    operation_passes_ += seconds.empty() ? 0 : 1;
  }

  // Timing a GPU's operations keeps them from overlapping, so it takes steps of its own.
  void take_layer_passes() {
    const double step_seconds = plan_.training.batch_size / record_.images_per_sec;
    const auto passes = static_cast<int>(std::clamp(kLayerPassSeconds / step_seconds, 3.0, 100.0));
    for (int pass = 1; pass <= passes && !watcher_.interrupted(); ++pass) {
      settings_.prepare.progress(fmt::format("Timing the layers, pass {} of {}", pass, passes));
      count_operations(executable_->time_operations());
    }
  }

  void time_layers() {
    if (operation_passes_ == 0) {
      take_layer_passes();
    }
    for (double& seconds : operation_seconds_) {
      seconds /= operation_passes_;
    }
    if (operation_passes_ > 0) {
      record_.layers = layer_table(plan_, executable_->choices().operations, operation_seconds_);
    }
  }

  // The training's memory is given back first.
  void test() {
    executable_.reset();
    Training training = plan_.training;
    training.images = settings_.data.test;
    try {
      record_.test_accuracy =
          accuracy_of(backend_, model_.graph, weights(), training, interruptible_options());
    } catch (const Interrupted&) {
      return;
    }
    if (record_.test_accuracy) {
      record_.test_images = training.images->count();
    } else {
      record_.notes.emplace_back(
          "There is no test accuracy: the network's outputs on the test images are not finite.");
    }
  }

  Backend& backend_;
  const Model& model_;
  const BenchmarkSettings& settings_;
  const BenchmarkWatcher& watcher_;
  Plan plan_;
  std::unique_ptr<Executable> executable_;
  record::Record record_;
  Weights own_weights_;
  bool dumped_ = false;
  std::vector<double> operation_seconds_;
  int64_t operation_passes_ = 0;
};

}  // namespace

record::Device device_record(const DeviceInfo& device) {
  const int capability = device.compute_capability;
  return {device.kind,
          device.name,
          device.index,
          device.memory_bytes,
          device.instruction_set,
          capability == 0 ? "" : fmt::format("{}.{}", capability / 10, capability % 10),
          device.multiprocessors};
}

record::Record run_benchmark(Backend& backend, const Model& model,
                             const BenchmarkSettings& settings, const BenchmarkWatcher& watcher) {
  return Run(backend, model, settings, watcher).measure();
}

}  // namespace cnnbench
