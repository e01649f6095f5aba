#include "analysis/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace cnnbench {
namespace {

constexpr size_t kMaxSamples = 32768;

// Returns the distance from `centre` to the farthest of the `count` values that are nearest to it.
// Those values are adjacent in a sorted list, so a binary search finds where they start.
double reach(const std::vector<double>& sorted, double centre, size_t count) {
  size_t first = 0;
  for (size_t last = sorted.size() - count; first < last;) {
    const size_t middle = (first + last) / 2;
    if (centre - sorted[middle] > sorted[middle + count] - centre) {
      first = middle + 1;
    } else {
      last = middle;
    }
  }
  return std::max(centre - sorted[first], sorted[first + count - 1] - centre);
}

}  // namespace

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / values.size();
}

double geometric_mean(std::vector<double> values) {
  std::ranges::transform(values, values.begin(), [](double value) { return std::log(value); });
  return std::exp(mean(values));
}

void RunningSpeed::add(double step_seconds) {
  const double speed = batch_size_ / step_seconds;
  const double from_old_mean = speed - mean_speed_;
  ++steps_;
  seconds_ += step_seconds;
  mean_speed_ += from_old_mean / steps_;
  squared_deviations_ += from_old_mean * (speed - mean_speed_);
  if (steps_ % sampled_every_ != 0) {
    return;
  }
  if (sorted_speeds_.size() == kMaxSamples) {
    for (size_t i = 0; i < kMaxSamples / 2; ++i) {
      sorted_speeds_[i] = sorted_speeds_[2 * i];
    }
    sorted_speeds_.resize(kMaxSamples / 2);
    sampled_every_ *= 2;
  }
  sorted_speeds_.insert(std::upper_bound(sorted_speeds_.begin(), sorted_speeds_.end(), speed),
                        speed);
}

double RunningSpeed::uncertainty() const {
  return std::sqrt(squared_deviations_) / steps_;
}

double RunningSpeed::jitter() const {
  const std::vector<double>& speeds = sorted_speeds_;
  const size_t lower = (speeds.size() - 1) / 2;
  const size_t upper = speeds.size() / 2;
  const double median = (speeds[lower] + speeds[upper]) / 2;
  return 1.4826 * (reach(speeds, median, lower + 1) + reach(speeds, median, upper + 1)) / 2;
}

}  // namespace cnnbench
