#pragma once

#include <functional>
#include <vector>

// How two sets of runs differ in speed, and how sure that is. docs/regressions.md gives the method.
// A spread is a standard deviation of the logarithm of speed, so 0.02 is about 2%.
namespace cnnbench::record {

struct Comparison;
struct Record;
struct Series;

// With fewer runs than this, a side's spread is partly assumed.
constexpr int kRunsForOwnSpread = 5;

struct Speeds {
  std::vector<double> images_per_sec;  // one for each run, and at least one
  double usual_spread = 0;             // between runs on this kind of device
  double step_spread = 0;              // what a run's own steps show
};

struct SpeedRatio {
  double value = 1;  // new over base
  // The 95% interval.
  double low = 1;
  double high = 1;
  double base_spread = 0;
  double new_spread = 0;
};

enum class Verdict { kSlower, kFailed, kMissing, kUndecided, kFaster, kSame, kUnmatched };

const char* to_string(Verdict verdict);

// The geometric mean, without the fastest and slowest fifth while five runs remain.
double typical_speed(const std::vector<double>& images_per_sec);

// The standard error of a run's speed, from its four quarters, as neighbouring steps are alike.
double step_spread(const std::vector<double>& step_seconds);

// On the `same_device`, the side with fewer runs borrows the other's spread.
SpeedRatio speed_ratio(const Speeds& base, const Speeds& now, bool same_device);

// Slower, faster or same only where the whole interval says so. `threshold` is a fraction.
Verdict judge(const SpeedRatio& ratio, double threshold);

// The runs on each side that would probably settle the verdict, or zero for more than 100.
int runs_to_decide(const SpeedRatio& ratio, double threshold);

// Compares `first` with its counterpart in `baseline`. While the verdict is undecided it adds runs,
// up to `max_runs` in all. It stops at a run that is not complete, and leaves that run out.
Comparison compare_until_decided(const std::vector<Series>& baseline, const Record& first,
                                 double threshold, size_t max_runs,
                                 const std::function<Record()>& run_again);

// Student's t at 97.5%, within 0.001 from four degrees of freedom up.
double t_quantile(double degrees_of_freedom);

}  // namespace cnnbench::record
