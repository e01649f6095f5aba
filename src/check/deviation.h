#pragma once

#include <span>
#include <vector>

#include "backend/tolerance.h"

// Measures how far a device's tensor is from the reference's.
namespace cnnbench {

// The values to compare: a whole tensor, or one part of it.
struct Comparison {
  std::span<const double> expected;
  std::span<const float> actual;
  // The old values of a tensor that is changed in place. If given, the change is compared.
  std::span<const float> before{};
  // An error up to this size counts as zero, because the device cannot tell such values apart.
  double resolution = 0;
};

// Measures a tensor that may come in parts. Pass every part to `weigh` first, and then every part
// to `compare`.
class DeviationMeter {
 public:
  // Errors are relative to the expected values' root mean square, but at least to `min_scale`. A
  // sum that cancels to zero still carries the rounding errors of its terms.
  explicit DeviationMeter(double min_scale = 0) : min_scale_(min_scale) {}

  void weigh(const Comparison& part);
  void compare(const Comparison& part);

  // The result is NaN if any value is not finite.
  Deviation deviation() const;

 private:
  double min_scale_;
  double count_ = 0;
  double squared_values_ = 0;
  double squared_errors_ = 0;
  double worst_ = 0;
};

Deviation measure(const Comparison& whole, double min_scale = 0);

double root_mean_square(std::span<const double> values);
double root_mean_square(std::span<const float> values);

}  // namespace cnnbench
