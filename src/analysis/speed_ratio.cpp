#include "analysis/speed_ratio.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/statistics.h"

namespace cnnbench::analysis {
namespace {

// std::hypot would tie the program to glibc 2.35, which RHEL 9 does not have.
double in_quadrature(double a, double b) {
  return std::sqrt(a * a + b * b);
}

int trimmed_at_each_end(int runs) {
  return std::clamp((runs - kRunsForOwnSpread) / 2, 0, runs / 5);
}

double squared_deviations(const std::vector<double>& values) {
  const double centre = mean(values);
  double sum = 0;
  for (const double value : values) {
    sum += (value - centre) * (value - centre);
  }
  return sum;
}

// Yuen's trimmed mean of the logarithms, with the winsorised scatter that goes with it.
struct Trimmed {
  double centre;
  int kept;
  double scatter;
};

Trimmed trim(std::vector<double> values) {
  std::ranges::transform(values, values.begin(), [](double speed) { return std::log(speed); });
  std::ranges::sort(values);
  const int cut = trimmed_at_each_end(static_cast<int>(values.size()));
  const std::vector<double> kept(values.begin() + cut, values.end() - cut);
  for (double& value : values) {
    value = std::clamp(value, kept.front(), kept.back());
  }
  return {mean(kept), static_cast<int>(kept.size()), squared_deviations(values)};
}

struct Estimate {
  double centre;
  double spread;
  double variance;  // the variance of `centre`
  double freedom;
};

// With fewer than five runs, `assumed_spread` stands in for each missing degree of freedom.
Estimate estimate(const Speeds& speeds, double assumed_spread) {
  const auto [centre, kept, scatter] = trim(speeds.images_per_sec);
  const int missing = std::max(0, kRunsForOwnSpread - kept);
  const double freedom = kept - 1 + missing;
  const double variance = (scatter + missing * assumed_spread * assumed_spread) / freedom;
  return {centre, std::sqrt(variance), variance / kept, freedom};
}

Estimate own_estimate(const Speeds& speeds) {
  return estimate(speeds, in_quadrature(speeds.usual_spread, speeds.step_spread));
}

double welch_freedom(const Estimate& a, const Estimate& b) {
  const double parts = a.variance * a.variance / a.freedom + b.variance * b.variance / b.freedom;
  return parts > 0 ? std::pow(a.variance + b.variance, 2) / parts : a.freedom + b.freedom;
}

}  // namespace

const char* to_string(Verdict verdict) {
  constexpr std::array kNames = {"slower", "failed", "missing",  "undecided",
                                 "faster", "same",   "unmatched"};
  return kNames.at(static_cast<size_t>(verdict));
}

double typical_speed(const std::vector<double>& images_per_sec) {
  return images_per_sec.size() == 1 ? images_per_sec[0] : std::exp(trim(images_per_sec).centre);
}

double step_spread(const std::vector<double>& step_seconds) {
  const auto steps = std::ssize(step_seconds);
  const auto parts = std::min<std::ptrdiff_t>(4, steps);
  std::vector<double> logarithms;
  for (std::ptrdiff_t part = 0; part < parts; ++part) {
    const double seconds = mean({step_seconds.begin() + part * steps / parts,
                                 step_seconds.begin() + (part + 1) * steps / parts});
    logarithms.push_back(std::log(std::max(seconds, 1e-12)));
  }
  return parts < 2 ? 0 : std::sqrt(squared_deviations(logarithms) / (parts - 1) / parts);
}

SpeedRatio speed_ratio(const Speeds& base, const Speeds& now, bool same_device) {
  Estimate before = own_estimate(base);
  Estimate after = own_estimate(now);
  double freedom = welch_freedom(before, after);
  const size_t base_runs = base.images_per_sec.size();
  const size_t new_runs = now.images_per_sec.size();
  if (same_device && base_runs != new_runs && std::min(base_runs, new_runs) < kRunsForOwnSpread) {
    const Speeds& fewer = base_runs < new_runs ? base : now;
    const Estimate lender = base_runs < new_runs ? after : before;
    (base_runs < new_runs ? before : after) =
        estimate(fewer, std::max(lender.spread, fewer.step_spread));
    freedom = std::min(lender.freedom, welch_freedom(before, after));
  }
  const double change = after.centre - before.centre;
  const double margin = t_quantile(freedom) * std::sqrt(before.variance + after.variance);
  return {std::exp(change), std::exp(change - margin), std::exp(change + margin), before.spread,
          after.spread};
}

Verdict judge(const SpeedRatio& ratio, double threshold) {
  if (ratio.high < 1 - threshold) {
    return Verdict::kSlower;
  }
  if (ratio.low > 1 + threshold) {
    return Verdict::kFaster;
  }
  const bool within = ratio.low >= 1 - threshold && ratio.high <= 1 + threshold;
  return within ? Verdict::kSame : Verdict::kUndecided;
}

int runs_to_decide(const SpeedRatio& ratio, double threshold) {
  const double room = std::min(std::abs(std::log(ratio.value / (1 - threshold))),
                               std::abs(std::log(ratio.value / (1 + threshold))));
  const double spread = in_quadrature(ratio.base_spread, ratio.new_spread);
  for (int runs = kRunsForOwnSpread; runs <= 100; runs += 5) {
    const int kept = runs - 2 * trimmed_at_each_end(runs);
    if (t_quantile(kept - 1) * spread / std::sqrt(kept) < room) {
      return runs;
    }
  }
  return 0;
}

// The Cornish-Fisher series about the normal quantile (Abramowitz and Stegun 26.7.5).
double t_quantile(double degrees_of_freedom) {
  const double x = 1 / degrees_of_freedom;
  return 1.959964 + x * (2.372271 + x * (2.822499 + x * (2.555850 + x * 1.589534)));
}

}  // namespace cnnbench::analysis
