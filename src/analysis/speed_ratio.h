#pragma once

#include <vector>

// How two sets of runs differ in speed, and how sure that is. docs/regressions.md gives the method.
//
// Every bound is made of order statistics and of margins that do not depend on the speeds. So a
// slower new run, or a faster base run, can only lower it. A measured spread would not do, because
// a still slower run widens the spread, and would rescue its side.
namespace cnnbench::analysis {

// With fewer runs than this, a side's noise is partly assumed.
constexpr int kUsualRepeats = 5;

struct Speeds {
  std::vector<double> images_per_sec;  // one for each run, and at least one
  double usual_spread = 0;             // between runs on this kind of device; 0.02 is 2%
};

struct SpeedRatio {
  double value = 1;  // the new speed divided by the base speed
  // The interval that the runs allow for that ratio.
  double low = 1;
  double high = 1;
};

enum class Verdict { kSlower, kFailed, kMissing, kUndecided, kFaster, kSame, kUnmatched };

const char* to_string(Verdict verdict);

// Returns the median. Of two middle runs it takes the geometric mean.
double typical_speed(std::vector<double> images_per_sec);

SpeedRatio speed_ratio(const Speeds& base, const Speeds& now);

// The verdict is slower or faster only if the whole interval agrees, and undecided while a slowdown
// is possible. `threshold` is a fraction.
Verdict judge(const SpeedRatio& ratio, double threshold);

// Estimates the runs per side that would settle an undecided verdict, where the smaller side has
// `runs`. Returns zero for more than 100.
int runs_to_decide(const SpeedRatio& ratio, int runs, double threshold);

}  // namespace cnnbench::analysis
