#pragma once

#include <cstdint>
#include <functional>

namespace cnnbench {

constexpr int64_t kNever = INT64_MAX;

// An interlude is work that a run does between two steps, such as saving a checkpoint. No step is
// in flight meanwhile, and its time does not count in images/sec. All ranks must have the same
// interludes.
struct Interlude {
  // Given the count of steps that are done, returns the greater count at which it is next due.
  std::function<int64_t(int64_t done)> next_step;
  // Does the work, and returns whether the run goes on.
  std::function<bool()> run;
  // Returns whether the clock makes it due, whatever the count of steps.
  std::function<bool()> is_overdue = [] { return false; };
};

}  // namespace cnnbench
