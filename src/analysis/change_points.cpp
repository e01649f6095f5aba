#include "analysis/change_points.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "analysis/line_sums.h"
#include "record/percentiles.h"

// All of this works on the logarithms of the speeds, in units of the noise. A fit costs the sum of
// its squared errors, plus a penalty for each change.
namespace cnnbench::analysis {
namespace {

// Runs that repeat to the last digit would otherwise make every wobble a change.
constexpr double kLeastSpread = 0.002;
constexpr double kLeastListedChange = 0.005;
constexpr size_t kDaysForDayNoise = 5;

// A run that is further than this from its level is a stray, and costs no more than this squared.
constexpr double kStrayDistance = 3;
constexpr double kStrayCost = kStrayDistance * kStrayDistance;

// The levels that are tried lie this far apart, or further if there would be too many.
constexpr double kLevelPitch = 0.25;
constexpr double kMaxLevels = 2000;

// A drift has one more unknown than a step, so it pays this share of a penalty more.
constexpr double kDriftSurcharge = 0.4;
constexpr size_t kShortestDrift = 4;
constexpr size_t kRunsForLevel = 3;

std::vector<double> logarithms(std::vector<double> values, double unit = 1) {
  std::ranges::transform(values, values.begin(), [&](double one) { return std::log(one) / unit; });
  return values;
}

// Neighbours differ by noise alone, except at the few steps and strays, which the median ignores.
double spread_of_neighbours(const std::vector<double>& values) {
  constexpr double kMedianGapOfUnitNoise = 0.9539;
  std::vector<double> gaps;
  for (size_t i = 1; i < values.size(); ++i) {
    gaps.push_back(std::abs(values[i] - values[i - 1]));
  }
  return gaps.empty() ? 0 : percentile(gaps, 0.5) / kMedianGapOfUnitNoise;
}

// It is above the cost of two strays, so a level takes three runs. A longer history has more places
// at which chance can look like a change.
double change_penalty(size_t runs, const Noise& noise) {
  return noise.runs_per_sample * std::max(20.0, 12 + 2 * std::log(runs));
}

std::vector<double> levels_to_try(const std::vector<double>& values) {
  const auto [least, most] = std::ranges::minmax(values);
  const double pitch = std::max(kLevelPitch, (most - least) / kMaxLevels);
  std::set<double> bins;
  std::vector<double> levels;
  for (const double value : values) {
    if (bins.insert(std::round(value / pitch)).second) {
      levels.push_back(value);
    }
  }
  return levels;
}

struct Stair {
  size_t begin = 0;
  size_t end = 0;
  double level = 0;
};

// Returns the cheapest staircase, by dynamic programming. For each level it keeps the cheapest fit
// of the runs so far that ends on that level. Such a fit either stays on its level, or pays the
// penalty and starts from the cheapest fit of all.
std::vector<Stair> cheapest_stairs(const std::vector<double>& values, double penalty) {
  const std::vector<double> levels = levels_to_try(values);
  std::vector<double> costs(levels.size());
  std::vector<size_t> begins(levels.size());
  std::vector<Stair> last_stair(values.size());
  double cheapest = 0;
  for (size_t run = 0; run < values.size(); ++run) {
    for (size_t i = 0; i < levels.size(); ++i) {
      if (cheapest + penalty <= costs[i]) {
        costs[i] = cheapest + penalty;
        begins[i] = run;
      }
      const double error = values[run] - levels[i];
      costs[i] += std::min(error * error, kStrayCost);
    }
    const size_t best = std::ranges::min_element(costs) - costs.begin();
    cheapest = costs[best];
    last_stair[run] = {begins[best], run + 1, levels[best]};
  }
  std::vector<Stair> stairs;
  for (size_t end = values.size(); end > 0; end = stairs.back().begin) {
    stairs.push_back(last_stair[end - 1]);
  }
  std::ranges::reverse(stairs);
  return stairs;
}

LineSums sums_without_strays(const std::vector<double>& values, const std::vector<Stair>& stairs) {
  LineSums sums;
  for (const Stair& stair : stairs) {
    for (size_t run = stair.begin; run < stair.end; ++run) {
      const bool is_near = std::abs(values[run] - stair.level) <= kStrayDistance;
      sums.add(is_near ? std::optional(values[run]) : std::nullopt);
    }
  }
  return sums;
}

// Moves each end of the ramp in turn to its best place, starting from the ends of `start`.
Ramp best_ramp(const LineSums& sums, size_t begin, size_t end, const Ramp& start) {
  constexpr int kRounds = 4;
  Ramp best = start;
  best.cost = INFINITY;
  const auto attempt = [&](size_t first, size_t last) {
    if (last + 1 >= first + kShortestDrift) {
      const Ramp ramp = sums.ramp(begin, end, first, last);
      best = ramp.cost < best.cost ? ramp : best;
    }
  };
  attempt(begin + 1, end - 1);
  for (size_t reach = 1; start.first > begin + reach && start.last + reach < end; reach *= 2) {
    attempt(start.first - reach, start.last + reach);
  }
  for (int round = 0; round < kRounds; ++round) {
    for (size_t first = begin + 1; first < best.last; ++first) {
      attempt(first, best.last);
    }
    for (size_t last = best.first + 1; last < end; ++last) {
      attempt(best.first, last);
    }
  }
  return best;
}

// A drift shows in the staircase as one or more steps in one direction. This replaces them with one
// ramp for as long as that is cheaper.
std::vector<Ramp> steps_and_drifts(const std::vector<Stair>& stairs, const LineSums& sums,
                                   double penalty) {
  const auto rises = [&](size_t i) { return stairs[i].level > stairs[i - 1].level; };
  std::vector<Ramp> changes;
  for (size_t i = 1; i < stairs.size(); ++i) {
    const size_t begin = changes.empty() ? 0 : changes.back().last;
    const auto drift_to = [&](const Stair& stair, const Ramp& start) {
      Ramp drift = best_ramp(sums, begin, stair.end, start);
      drift.cost += kDriftSurcharge * penalty;
      return drift;
    };
    Ramp change = sums.ramp(begin, stairs[i].end, stairs[i].begin, stairs[i].begin);
    if (const Ramp drift = drift_to(stairs[i], change); drift.cost < change.cost) {
      change = drift;
    }
    for (; i + 1 < stairs.size() && rises(i + 1) == rises(i); ++i) {
      const Stair& next = stairs[i + 1];
      const Ramp longer = drift_to(next, {.first = change.first, .last = next.begin});
      if (longer.cost > change.cost + penalty + sums.flat_cost(next.begin, next.end)) {
        break;
      }
      change = longer;
    }
    changes.push_back(change);
  }
  return changes;
}

// Two neighbouring changes have each fitted the level between them. The later one has seen just
// those runs, so it decides unless they are too few.
void join_levels(std::vector<Ramp>& changes) {
  for (size_t i = 1; i < changes.size(); ++i) {
    if (changes[i].first >= changes[i - 1].last + kRunsForLevel) {
      changes[i - 1].after = changes[i].before;
    } else {
      changes[i].before = changes[i - 1].after;
    }
  }
}

std::vector<double> level_of_each_run(const std::vector<Ramp>& changes, const LineSums& sums,
                                      size_t runs) {
  std::vector<double> levels;
  for (const Ramp& change : changes) {
    while (levels.size() <= change.last) {
      levels.push_back(change.at(levels.size()));
    }
  }
  levels.resize(runs, changes.empty() ? sums.mean(0, runs) : changes.back().after);
  return levels;
}

}  // namespace

Noise estimate_noise(const std::vector<double>& images_per_sec,
                     const std::vector<size_t>& runs_per_day) {
  const std::vector<double> values = logarithms(images_per_sec);
  Noise noise{std::max(spread_of_neighbours(values), kLeastSpread)};
  if (runs_per_day.size() >= kDaysForDayNoise && runs_per_day.size() < values.size()) {
    std::vector<double> medians;
    auto day = values.begin();
    for (const size_t runs : runs_per_day) {
      const auto next_day = day + static_cast<std::ptrdiff_t>(runs);
      medians.push_back(percentile({day, next_day}, 0.5));
      day = next_day;
    }
    const double day_spread = spread_of_neighbours(medians);
    const double repeats = static_cast<double>(values.size()) / medians.size();
    noise.spread = std::max(noise.spread, day_spread);
    noise.runs_per_sample = std::max(1.0, repeats * std::pow(day_spread / noise.spread, 2));
  }
  return noise;
}

SpeedFit fit_speeds(const std::vector<double>& images_per_sec, const Noise& noise) {
  if (images_per_sec.empty()) {
    return {};
  }
  const std::vector<double> values = logarithms(images_per_sec, noise.spread);
  const double penalty = change_penalty(values.size(), noise);
  const std::vector<Stair> stairs = cheapest_stairs(values, penalty);
  const LineSums sums = sums_without_strays(values, stairs);
  std::vector<Ramp> changes = steps_and_drifts(stairs, sums, penalty);
  join_levels(changes);

  const auto speed = [&](double level) { return std::exp(level * noise.spread); };
  SpeedFit fit;
  for (const Ramp& change : changes) {
    if (std::abs(change.after - change.before) * noise.spread >= kLeastListedChange) {
      fit.changes.push_back({change.first, change.last, speed(change.before), speed(change.after)});
    }
  }
  for (const double level : level_of_each_run(changes, sums, values.size())) {
    fit.is_stray.push_back(std::abs(values[fit.levels.size()] - level) > kStrayDistance);
    fit.levels.push_back(speed(level));
  }
  return fit;
}

}  // namespace cnnbench::analysis
