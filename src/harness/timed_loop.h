#pragma once

#include "harness/rank.h"
#include "harness/steps/interlude.h"
#include "harness/steps/step_loop.h"

namespace cnnbench {

// Takes a run's warm-up steps and its timed steps, and puts their times and losses into the record.
struct TimedLoop {
  Feeder& feeder;
  Rank& rank;
  const BenchmarkWatcher& watcher;
  record::Record& record;

  using OnStep = std::function<void(const StepResult&)>;

  void warm_up(const std::vector<Interlude>& interludes) const;
  // Returns the seconds that images/sec is taken over.
  double time_steps(const std::vector<Interlude>& interludes, const OnStep& on_step) const;

 private:
  Span take_steps(int64_t count, const char* stage, const std::vector<Interlude>& interludes,
                  const OnStep& on_step) const;
};

}  // namespace cnnbench
