#include "backend/cuda/schedule_tuner.h"

#include <algorithm>
#include <cmath>

#include "backend/cuda/fingerprint.h"
#include "backend/cuda/tuning_budget.h"
#include "backend/tolerance.h"

namespace cnnbench::cuda {
namespace {

// A race need not show in every step.
constexpr int kCheckedSteps = 2;
// A step shorter than this is timed again in turns with the best so far, and behind another launch.
constexpr double kShortStepSeconds = 0.02;
constexpr int kScheduleRounds = 2;
// Of tuning_seconds(), on top of the engines' time.
constexpr double kShareForSchedules = 0.25;

class ScheduleTuner {
 public:
  ScheduleTuner(const ScheduleTrial& trial, Replay& step, double step_seconds,
                const Progress& progress, std::vector<std::string>& notes)
      : trial_(trial),
        step_(step),
        step_seconds_(step_seconds),
        progress_(progress),
        notes_(notes) {
    const Plan& plan = trial.program.plan;
    for (TensorId id = 0; id < plan.tensor_count(); ++id) {
      if (plan.tensors[id].role == Role::kParameterGradient) {
        gradients_.push_back(array_of(id));
      }
    }
  }

  Schedule best() const { return best_; }

  // A schedule that the driver refuses is no fault, and the best so far stays.
  void try_out(Schedule schedule, const char* name) {
    constexpr int kStepsPerSchedule = 2 + kCheckedSteps;
    steps_taken_ += kStepsPerSchedule;
    if (steps_taken_ * step_seconds_ > kShareForSchedules * tuning_seconds()) {
      return;
    }
    progress_(fmt::format("Timing the step with {}", name));
    try {
      adopt_if_better(schedule, name);
    } catch (const Error& error) {
      if (!can_go_on_after(error)) {
        throw;
      }
      wait_for(trial_.lanes.main.stream());
      wait_for(trial_.lanes.side.stream());
      notes_.push_back(fmt::format("The step runs without {}, since {}.", name, error.what()));
    }
  }

 private:
  struct Result {
    Outcome loss, gradients;
    double seconds;
  };

  gpu::Array array_of(TensorId id) const {
    const MemoryMap& map = trial_.program.map;
    const Storage& storage = map.storage(id);
    return {element_of(storage.type), trial_.arena.at(map.find(id)),
            static_cast<unsigned>(storage.padded.size())};
  }

  Result run(const Replay& step) const {
    const gpu::Array loss = array_of(trial_.program.plan.loss);
    auto* sums = trial_.arena.at<float>(trial_.program.fingerprint);
    trial_.poison();
    poison(loss, trial_.lanes.main);
    const double seconds = step.time();
    return {take_fingerprints({loss}, sums, trial_.lanes.main),
            take_fingerprints(gradients_, sums, trial_.lanes.main), seconds};
  }

  // The gradient of a bias before a batch norm is all rounding. So each tensor is held to the scale
  // of its neighbours, where that is larger than its own.
  bool agrees_with_plain(const Result& result) const {
    const double limit = tolerance(trial_.program.plan.training.precision).worst;
    const auto scale = [&](size_t i) {
      return i < gradients_.size()
                 ? length_of(plain_->gradients[i]) / std::sqrt(gradients_[i].count)
                 : 0;
    };
    for (size_t i = 0; i < gradients_.size(); ++i) {
      const double error = distance_between(plain_->gradients[i], result.gradients[i]) /
                           std::sqrt(gradients_[i].count);
      if (!std::isfinite(error) ||
          error > limit * std::max({scale(i - 1), scale(i), scale(i + 1)})) {
        return false;
      }
    }
    return are_alike(plain_->loss, result.loss, limit);
  }

  void adopt_if_better(Schedule schedule, const char* name) {
    if (!plain_) {
      plain_ = run(step_);
      best_seconds_ = plain_->seconds;
    }
    Replay other = capture_step(trial_.queue, schedule, trial_.lanes.main.stream());
    if (other.is_graph() != step_.is_graph()) {
      return;
    }
    double seconds = INFINITY;
    for (int i = 0; i < kCheckedSteps; ++i) {
      const Result result = run(other);
      if (!agrees_with_plain(result)) {
        notes_.push_back(fmt::format(
            "The step runs without {}, since its gradients then differ from the plain schedule's.",
            name));
        return;
      }
      seconds = std::min(seconds, result.seconds);
    }
    // Equal numbers of timings on both sides, so that neither minimum has more luck.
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
  Replay& step_;
  double step_seconds_;
  const Progress& progress_;
  std::vector<std::string>& notes_;
  std::vector<gpu::Array> gradients_;
  std::optional<Result> plain_;
  Schedule best_;
  double best_seconds_ = 0;
  int steps_taken_ = 0;
};

}  // namespace

Replay capture_step(const StepQueue& queue, Schedule schedule, cudaStream_t stream) {
  queue.enqueue_step(schedule);
  wait_for(stream);
  return {stream, [&queue, schedule](bool) { queue.enqueue_step(schedule); }};
}

Schedule adopt_fastest_schedule(const ScheduleTrial& trial, Replay& step, double step_seconds,
                                const Progress& progress, std::vector<std::string>& notes) {
  const Settings& settings = trial.program.settings;
  ScheduleTuner tuner(trial, step, step_seconds, progress, notes);
  if (trial.queue.can_branch()) {
    tuner.try_out({.branches = true}, "a side stream");
    // The size of the grid decides the order of its sums.
    if (settings.small_blocks && trial.program.layout.channels_last && !settings.deterministic) {
      tuner.try_out({.branches = true, .small_blocks = true}, "small blocks beside a side stream");
    }
  }
  if (settings.overlaps) {
    tuner.try_out({tuner.best().branches, tuner.best().small_blocks, true}, "early launches");
  }
  return tuner.best();
}

}  // namespace cnnbench::cuda
