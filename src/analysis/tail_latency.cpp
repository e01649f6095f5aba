#include "analysis/tail_latency.h"

#include <algorithm>
#include <cmath>

#include "analysis/speed_change.h"
#include "analysis/speed_ratio.h"
#include "record/percentiles.h"

namespace cnnbench::analysis {
namespace {

// With fewer steps, a side has none beyond its p99.
constexpr size_t kStepsForTail = 100;

// A run's p99 is taken to vary this many times as much as its speed does.
constexpr double kTailSpreadFactor = 2;

struct Tail {
  Speeds rates;  // 1 / p99 of each run, so that a longer tail reads as a lower speed
  std::vector<double> step_seconds;
};

Tail tail_of(const std::vector<Record>& runs) {
  Tail tail{{{}, kTailSpreadFactor * usual_spread(runs[0])}, {}};
  for (const Record& run : runs) {
    if (run.p99_ms > 0 && !run.from_log) {
      tail.rates.images_per_sec.push_back(1 / *run.p99_ms);
      tail.step_seconds.insert(tail.step_seconds.end(), run.step_seconds.begin(),
                               run.step_seconds.end());
    }
  }
  return tail;
}

// If nothing changed, the steps beyond any limit fall on the two sides by their shares of all
// steps.
bool has_more_steps_beyond(double limit_seconds, const Tail& base, const Tail& now) {
  constexpr double kDeviations = 2.5;
  const auto count = [&](const Tail& tail) -> double {
    return std::ranges::count_if(tail.step_seconds,
                                 [&](double seconds) { return seconds > limit_seconds; });
  };
  const double beyond = count(base) + count(now);
  const double new_steps = now.step_seconds.size();
  const double share = new_steps / (new_steps + base.step_seconds.size());
  return count(now) - 0.5 > share * beyond + kDeviations * std::sqrt(beyond * share * (1 - share));
}

}  // namespace

bool has_p99_grown(const std::vector<Record>& base, const std::vector<Record>& now,
                   double threshold) {
  const Tail before = tail_of(base);
  const Tail after = tail_of(now);
  if (std::min(before.step_seconds.size(), after.step_seconds.size()) < kStepsForTail ||
      std::ranges::any_of(now, [](const Record& run) { return run.cpu_wait_share > 0; })) {
    return false;
  }
  const bool runs_agree = speed_ratio(before.rates, after.rates).high < 1 / (1 + threshold);
  const double limit_seconds = (1 + threshold) * percentile(before.step_seconds, 0.99);
  return runs_agree && has_more_steps_beyond(limit_seconds, before, after);
}

}  // namespace cnnbench::analysis
