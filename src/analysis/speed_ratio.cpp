#include "analysis/speed_ratio.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace cnnbench::analysis {
namespace {

// A side's order statistics, of which "slow" and "fast" lie about one standard error from the
// median. With five runs they are the second slowest and the second fastest.
struct RankedRuns {
  double slow, lower_median, upper_median, fast;
};

RankedRuns rank_runs(std::vector<double> speeds) {
  std::ranges::sort(speeds);
  const size_t last = speeds.size() - 1;
  const auto from_middle =
      static_cast<size_t>(std::max(std::round(last / 2.0 - 0.45 * std::sqrt(last + 1.0)), 0.0));
  const size_t outer = std::max<size_t>(from_middle, last >= 2 ? 1 : 0);
  return {speeds[outer], speeds[last / 2], speeds[last - last / 2], speeds[last - outer]};
}

// The variance that is assumed for a side: that of its missing runs, and a little for drift.
double assumed_variance(const Speeds& speeds) {
  constexpr double kDriftShare = 0.02;
  const double missing = std::max(1.0 / speeds.images_per_sec.size() - 1.0 / kUsualRepeats, 0.0);
  return (missing + kDriftShare) * speeds.usual_spread * speeds.usual_spread;
}

}  // namespace

const char* to_string(Verdict verdict) {
  constexpr std::array kNames = {"slower", "failed", "missing",  "undecided",
                                 "faster", "same",   "unmatched"};
  return kNames.at(static_cast<size_t>(verdict));
}

double typical_speed(std::vector<double> images_per_sec) {
  const RankedRuns runs = rank_runs(std::move(images_per_sec));
  return runs.lower_median * std::sqrt(runs.upper_median / runs.lower_median);
}

SpeedRatio speed_ratio(const Speeds& base, const Speeds& now) {
  const RankedRuns before = rank_runs(base.images_per_sec);
  const RankedRuns after = rank_runs(now.images_per_sec);
  const double margin = std::exp(2 * std::sqrt(assumed_variance(base) + assumed_variance(now)));
  return {typical_speed(now.images_per_sec) / typical_speed(base.images_per_sec),
          after.slow / before.upper_median / margin, after.upper_median / before.slow * margin};
}

Verdict judge(const SpeedRatio& ratio, double threshold) {
  if (ratio.high < 1 - threshold) {
    return Verdict::kSlower;
  }
  if (ratio.low > 1 + threshold) {
    return Verdict::kFaster;
  }
  return ratio.low >= 1 - threshold ? Verdict::kSame : Verdict::kUndecided;
}

// The interval narrows with the square root of the runs.
int runs_to_decide(const SpeedRatio& ratio, int runs, double threshold) {
  const double room = std::log(ratio.value / (1 - threshold));
  const double reach = std::log((room < 0 ? ratio.high : ratio.low) / ratio.value);
  const double needed = runs < kUsualRepeats ? kUsualRepeats : runs * std::pow(reach / room, 2);
  return needed <= 100 ? kUsualRepeats * static_cast<int>(std::ceil(needed / kUsualRepeats)) : 0;
}

}  // namespace cnnbench::analysis
