#pragma once

#include <algorithm>
#include <cmath>

#include "plan/training.h"

namespace cnnbench {

// How far a device's tensor is from the right one.
struct Deviation {
  double typical = 0;  // the root mean square of the errors, over the tensor's scale
  double worst = 0;    // the largest error, over that scale plus the value's own size

  // The larger share of its limit that either takes. Above one is a mismatch, and so is NaN.
  double share_of(const Deviation& limit) const {
    return std::isnan(typical + worst) ? INFINITY
                                       : std::max(typical / limit.typical, worst / limit.worst);
  }
};

// A few times the rounding of one operation at this precision, and below an error of 1%. The
// autotuner and `check` both use it, so that an engine that wins also passes `check`.
constexpr Deviation tolerance(Precision precision) {
  if (precision == Precision::kBf16) {
    return {8e-3, 6e-2};
  }
  const bool has_ten_bits = precision == Precision::kTf32 || precision == Precision::kFp16;
  return has_ten_bits ? Deviation{2e-3, 2e-2} : Deviation{1e-4, 2e-3};
}

}  // namespace cnnbench
