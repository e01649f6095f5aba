#pragma once

#include "backend/cuda/runtime/runtime.h"

namespace cnnbench::cuda {

// Returns CNNBENCH_TUNING_SECONDS, or 45 if that is not set.
double tuning_seconds();

// A clock returns the seconds since some fixed moment.
using Clock = std::function<double()>;
// This clock reads events on an idle stream. They follow the wall clock, so the host's work counts
// as well as the card's.
Clock clock_of(cudaStream_t idle_stream);

// The budget divides tuning_seconds() among the convolution problems of one plan. Time that one
// problem leaves unused goes to those after it. Compiling engines at run time has a separate budget
// of the same size.
class TuningBudget {
 public:
  explicit TuningBudget(Clock clock);

  // `waiting` counts the problems that still have to be tuned, this one included.
  void start_problem(size_t waiting);
  // Whether enough time is left to go on with a problem that was cut short.
  bool has_time_to_spare() const;
  // Call these only before optional work, since a "no" marks the problem as cut short. `share` is
  // the fraction of the problem's time within which that work may start.
  bool allows(double share = 1);
  bool allows_compiling();
  double seconds_left() const { return total_seconds_ - searching_seconds(); }
  bool was_cut_short() const { return was_cut_short_; }

  // The time of `compile` is charged to the compiling budget, and not to the problem.
  void count_as_compiling(const std::function<void()>& compile);

 private:
  double searching_seconds() const { return clock_() - start_ - compiling_seconds_; }

  Clock clock_;
  double total_seconds_ = tuning_seconds();
  double start_ = clock_();
  double compiling_seconds_ = 0;
  double problem_start_ = 0;
  double problem_seconds_ = 0;
  bool was_cut_short_ = false;
};

}  // namespace cnnbench::cuda
