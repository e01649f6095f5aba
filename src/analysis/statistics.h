#pragma once

#include <cstdint>
#include <vector>

#include "record/percentiles.h"

namespace cnnbench {

double mean(const std::vector<double>& values);

// `values` must be positive, and must not be empty.
double geometric_mean(std::vector<double> values);

// The figures of tf_cnn_benchmarks' step lines, over all the steps so far. Adding a step and
// reading the figures both take microseconds, so that printing never starves a GPU.
class RunningSpeed {
 public:
  explicit RunningSpeed(int64_t batch_size) : batch_size_(static_cast<double>(batch_size)) {}

  void add(double step_seconds);

  double images_per_sec() const { return batch_size_ * steps_ / seconds_; }
  // The standard error of the steps' speeds.
  double uncertainty() const;
  // Returns 1.4826 times the median absolute deviation of the steps' speeds. After 32,768 steps it
  // uses an evenly spaced sample.
  double jitter() const;

 private:
  double batch_size_;
  int64_t steps_ = 0;
  double seconds_ = 0;
  double mean_speed_ = 0;
  double squared_deviations_ = 0;
  std::vector<double> sorted_speeds_;
  int64_t sampled_every_ = 1;
};

}  // namespace cnnbench
