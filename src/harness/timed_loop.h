#pragma once

#include "harness/rank.h"
#include "harness/steps/interlude.h"
#include "harness/steps/step_loop.h"

namespace cnnbench {

// Takes a run's warm-up steps and its timed steps, and puts their times and losses into the record.
struct TimedLoop {
  Feeder& feeder;
  Rank& rank;
  const BenchmarkSettings& settings;
  const BenchmarkWatcher& watcher;
  record::Record& record;

  using OnStep = std::function<void(const StepResult&)>;

  void warm_up(const std::vector<Interlude>& interludes) const;
  // Returns the seconds that images/sec is taken over.
  double time_steps(const std::vector<Interlude>& interludes, const OnStep& on_step) const;

 private:
  // A stage ends at whichever of these comes first.
  struct Length {
    int64_t steps;
    double seconds;

    double seconds_left(const Span& done, double step_seconds) const;
    // Returns zero if the clock may end the stage.
    int64_t certain_steps() const;
  };
  // It also gets all the steps of the stage so far.
  using AfterStep = std::function<void(const StepResult&, const Span& done)>;

  Length warm_up_length() const;
  Length timed_length() const;
  double summarise(const Span& span) const;
  Span take_steps(Length length, const char* stage, const std::vector<Interlude>& interludes,
                  const AfterStep& after_step) const;
};

}  // namespace cnnbench
