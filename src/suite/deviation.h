#pragma once

#include <span>
#include <vector>

#include "plan/training.h"

// How far a device's tensor is from the reference's, and how far it may be.
namespace cnnbench {

struct Deviation {
  double typical = 0;  // the root mean square of the errors, over the tensor's scale
  double worst = 0;    // the largest error, over that scale plus the value's own size

  // The larger share of its limit that either takes. Above one is a mismatch, and so is NaN.
  double share_of(const Deviation& limit) const;
};

// A few times the rounding of one step at this precision, and below an error of 1%.
Deviation tolerance(Precision precision);

struct Comparison {
  std::span<const double> expected;
  std::span<const float> actual;
  // Only these are compared, though all must be finite. Empty for all.
  std::span<const int64_t> elements{};
  // For a tensor that is changed in place, its old values: the change is what is compared.
  std::span<const float> before{};
  // The scale is the expected values' root mean square, and no less than this. A sum that cancels
  // to nothing still carries the rounding of its terms.
  double least_scale = 0;
  // An error up to this is none: the device cannot tell such values apart.
  double resolution = 0;
};

// NaN where any value is not finite.
Deviation measure(const Comparison& comparison);

// Of the given elements, or of all where there are none.
double root_mean_square(std::span<const double> values, std::span<const int64_t> elements = {});

}  // namespace cnnbench
