#pragma once

#include <vector>

// How two sets of runs differ in speed, and how sure that is. docs/regressions.md gives the method.
// A spread is a standard deviation of the logarithm of speed, so 0.02 is about 2%.
namespace cnnbench::analysis {

// With fewer runs than this, a side's spread is partly assumed.
constexpr int kRunsForOwnSpread = 5;

struct Speeds {
  std::vector<double> images_per_sec;  // one for each run, and at least one
  double usual_spread = 0;             // the spread between runs on this kind of device
  double step_spread = 0;              // the spread estimated from a run's own steps
};

struct SpeedRatio {
  double value = 1;  // the new speed divided by the base speed
  // The ratio's 95% confidence interval.
  double low = 1;
  double high = 1;
  double base_spread = 0;
  double new_spread = 0;
};

enum class Verdict { kSlower, kFailed, kMissing, kUndecided, kFaster, kSame, kUnmatched };

const char* to_string(Verdict verdict);

// Returns the geometric mean. It drops up to a fifth of the runs at each end, as long as five runs
// remain.
double typical_speed(const std::vector<double>& images_per_sec);

// Estimates the standard error of a run's speed from the run's four quarters. Single steps would
// understate it, because neighbouring steps are correlated.
double step_spread(const std::vector<double>& step_seconds);

// With `same_device`, a side that has too few runs borrows the other side's spread.
SpeedRatio speed_ratio(const Speeds& base, const Speeds& now, bool same_device);

// The verdict is slower, faster or same only if the whole interval agrees. `threshold` is a
// fraction.
Verdict judge(const SpeedRatio& ratio, double threshold);

// Estimates the runs per side that would settle the verdict. Returns zero for more than 100.
int runs_to_decide(const SpeedRatio& ratio, double threshold);

// Student's t at 97.5%, within 0.001 from four degrees of freedom up.
double t_quantile(double degrees_of_freedom);

}  // namespace cnnbench::analysis
