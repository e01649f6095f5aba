#pragma once

#include <span>
#include <vector>

#include "backend/tolerance.h"

// How far a device's tensor is from the reference's.
namespace cnnbench {

// All of a tensor, or one part of it.
struct Comparison {
  std::span<const double> expected;
  std::span<const float> actual;
  // For a tensor that is changed in place, its old values: the change is what is compared.
  std::span<const float> before{};
  // An error up to this is none: the device cannot tell such values apart.
  double resolution = 0;
};

// Measures a tensor that may come in parts. Each goes to `weigh`, and after that each to `compare`.
class DeviationMeter {
 public:
  // The scale is the expected values' root mean square, and no less than this. A sum that cancels
  // to nothing still carries the rounding of its terms.
  explicit DeviationMeter(double least_scale = 0) : least_scale_(least_scale) {}

  void weigh(const Comparison& part);
  void compare(const Comparison& part);

  // NaN where any value is not finite.
  Deviation deviation() const;

 private:
  double least_scale_;
  double count_ = 0;
  double squared_values_ = 0;
  double squared_errors_ = 0;
  double worst_ = 0;
};

Deviation measure(const Comparison& whole, double least_scale = 0);

double root_mean_square(std::span<const double> values);
double root_mean_square(std::span<const float> values);

}  // namespace cnnbench
