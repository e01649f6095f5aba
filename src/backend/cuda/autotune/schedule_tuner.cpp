#include "backend/cuda/autotune/schedule_tuner.h"

#include <algorithm>
#include <cmath>

#include "backend/cuda/autotune/fingerprint.h"
#include "backend/cuda/autotune/notes.h"
#include "backend/cuda/autotune/tuning_budget.h"
#include "backend/cuda/runtime/watchdog.h"
#include "backend/tolerance.h"

namespace cnnbench::cuda {
namespace {

// A race condition may not show in every step, so more than one step is checked.
constexpr int kCheckedSteps = 2;
// A step shorter than this is timed again, alternating with the best schedule so far, and queued
// behind another launch.
constexpr double kShortStepSeconds = 0.02;
constexpr int kScheduleRounds = 2;
// Schedules may take this fraction of tuning_seconds(), in addition to the engines' time.
constexpr double kShareForSchedules = 0.25;

class ScheduleTuner {
 public:
  ScheduleTuner(const ScheduleTrial& trial, CapturedGraph& step, double step_seconds,
                const Progress& progress, Choices& report)
      : trial_(trial),
        step_(step),
        step_seconds_(step_seconds),
        progress_(progress),
        report_(report) {
    const Plan& plan = trial.program.plan;
    for (TensorId id = 0; id < plan.tensor_count(); ++id) {
      if (plan.tensors[id].role == Role::kParameterGradient) {
        gradients_.push_back(array_of(id));
      }
    }
  }

  Schedule best() const { return best_; }

  // Returns whether frozen steps can be compared at all. Their results must be finite and
  // repeatable.
  bool check_plain_step() {
    if (!has_time_for(3)) {
      return false;
    }
    progress_("Checking the captured step");
    const auto call_by_call = [&] { return run([&] { step_.enqueue(false); }); };
    plain_ = call_by_call();
    const Result captured = run(step_);
    best_seconds_ = captured.seconds;
    if (agrees_with_plain(captured)) {
      return true;
    }
    if (agrees_with_plain(call_by_call())) {
      report_wrong("a CUDA graph");
      step_.give_up_graph("the graph gave a wrong result");
    } else {
      report_.notes.emplace_back(
          "No faster schedule was tried, since the first step's gradients are not finite or do not "
          "repeat.");
    }
    return false;
  }

  // If the driver refuses a schedule, that is not a fault, and the best schedule so far stays.
  void try_out(Schedule schedule, const char* name) {
    if (!has_time_for(2 + kCheckedSteps)) {
      return;
    }
    progress_(fmt::format("Timing the step with {}", name));
    try {
      adopt_if_better(schedule, name);
    } catch (const Error& error) {
      if (!can_go_on_after(error)) {
        throw;
      }
      wait_for(trial_.streams.main.stream());
      wait_for(trial_.streams.side.stream());
      report_.notes.push_back(
          fmt::format("The step runs without {}, since {}.", name, error.what()));
    }
  }

 private:
  struct Result {
    Fingerprints loss, gradients;
    double seconds;
  };

  gpu::Array array_of(TensorId id) const {
    const MemoryMap& map = trial_.program.map;
    const Storage& storage = map.storage(id);
    return {element_of(storage.type), trial_.arena.at(map.find(id)),
            static_cast<unsigned>(storage.padded.size())};
  }

  bool has_time_for(int steps) {
    steps_taken_ += steps;
    const bool has_time = steps_taken_ * step_seconds_ <= kShareForSchedules * tuning_seconds();
    if (!has_time) {
      note_once(report_.notes,
                "Some schedules were not tried; a larger CNNBENCH_TUNING_SECONDS allows them.");
    }
    return has_time;
  }

  void report_wrong(const char* name) {
    report_.notes.push_back(fmt::format(
        "The step runs without {}, since its gradients then differ from the plain schedule's.",
        name));
    report_.faults.push_back(fmt::format("with {}, the step's gradients are wrong", name));
  }

  Result run(const CapturedGraph& step) const {
    double seconds = 0;
    Result result = run([&] { seconds = step.time(); });
    result.seconds = seconds;
    return result;
  }

  Result run(const std::function<void()>& launch) const {
    const gpu::Array loss = array_of(trial_.program.plan.loss);
    auto* sums = trial_.arena.at<float>(trial_.program.fingerprint);
    trial_.poison();
    poison(loss, trial_.streams.main);
    launch();
    return {take_fingerprints({loss}, sums, trial_.streams.main),
            take_fingerprints(gradients_, sums, trial_.streams.main), 0};
  }

  // The gradient of a bias before a batch norm is only rounding error. So each tensor's error is
  // measured against the scale of its neighbours, if that is larger than its own.
  bool agrees_with_plain(const Result& result) const {
    const double limit = tolerance(trial_.program.plan.training.precision).worst;
    const auto scale = [&](size_t i) {
      return i < gradients_.size() ? length_of(plain_.gradients[i]) / std::sqrt(gradients_[i].count)
                                   : 0;
    };
    for (size_t i = 0; i < gradients_.size(); ++i) {
      const double error = distance_between(plain_.gradients[i], result.gradients[i]) /
                           std::sqrt(gradients_[i].count);
      if (!std::isfinite(error) ||
          error > limit * std::max({scale(i - 1), scale(i), scale(i + 1)})) {
        return false;
      }
    }
    return are_alike(plain_.loss, result.loss, limit);
  }

  void adopt_if_better(Schedule schedule, const char* name) {
    CapturedGraph other = capture_step(trial_.queue, schedule, trial_.streams.main.stream());
    if (step_.is_graph() && !other.is_graph()) {
      throw Error(Status::kDevice, other.why_no_graph());
    }
    double seconds = INFINITY;
    for (int i = 0; i < kCheckedSteps; ++i) {
      const Result result = run(other);
      if (!agrees_with_plain(result)) {
        report_wrong(name);
        return;
      }
      seconds = std::min(seconds, result.seconds);
    }
    // Both schedules are timed equally often, so that neither has a better chance of a low minimum.
    best_seconds_ = std::min(best_seconds_, step_.time());
    if (seconds < kShortStepSeconds) {
      seconds = best_seconds_ = INFINITY;
      for (int round = 0; round < kScheduleRounds; ++round) {
        best_seconds_ = std::min(best_seconds_, step_.time_queued());
        seconds = std::min(seconds, other.time_queued());
      }
    }
    if (seconds < best_seconds_) {
      step_ = std::move(other);
      best_seconds_ = seconds;
      best_ = schedule;
    }
  }

  const ScheduleTrial& trial_;
  CapturedGraph& step_;
  double step_seconds_;
  const Progress& progress_;
  Choices& report_;
  std::vector<gpu::Array> gradients_;
  Result plain_{};
  Schedule best_;
  double best_seconds_ = 0;
  int steps_taken_ = 0;
};

}  // namespace

// The first run also loads code. If it seems too long for one graph, a second run decides.
CapturedGraph capture_step(const StepQueue& queue, Schedule schedule, cudaStream_t stream) {
  const auto enqueue = [&queue, schedule](bool) { queue.enqueue_step(schedule); };
  const auto run = [&] { return time_on(stream, [&] { enqueue(false); }); };
  const double first_seconds = run();
  CapturedGraph step(stream, enqueue);
  if (first_seconds > safe_launch_seconds()) {
    split_if_too_long(step, run());
  }
  return step;
}

Schedule adopt_fastest_schedule(const ScheduleTrial& trial, CapturedGraph& step,
                                double step_seconds, const Progress& progress, Choices& report) {
  const Settings& settings = trial.program.settings;
  ScheduleTuner tuner(trial, step, step_seconds, progress, report);
  if (!tuner.check_plain_step()) {
    return {};
  }
  if (trial.queue.can_use_side_stream()) {
    tuner.try_out({.uses_side_stream = true}, "a side stream");
    // The grid size decides the order of the sums, so a deterministic run must not tune it.
    if (settings.small_blocks && trial.program.layout.channels_last && !settings.deterministic) {
      tuner.try_out({.uses_side_stream = true, .small_blocks = true},
                    "small blocks beside a side stream");
    }
  }
  if (settings.pdl) {
    tuner.try_out({tuner.best().uses_side_stream, tuner.best().small_blocks, true}, "PDL");
  }
  return tuner.best();
}

}  // namespace cnnbench::cuda
