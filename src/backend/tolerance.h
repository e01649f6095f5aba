#pragma once

#include <algorithm>
#include <cmath>

#include "plan/training.h"

namespace cnnbench {

// How far a device's tensor is from the right one.
struct Deviation {
  double typical = 0;  // the root mean square error, divided by the tensor's scale
  double worst = 0;    // the largest error, divided by that scale plus the value's magnitude

  // Returns the larger of the two errors as a fraction of its limit. A result above one is a
  // mismatch, and NaN counts as infinite.
  double share_of(const Deviation& limit) const {
    return std::isnan(typical + worst) ? INFINITY
                                       : std::max(typical / limit.typical, worst / limit.worst);
  }
};

// The tolerance is a few times the rounding error of one op at this precision, and its typical
// error is below 1%. The autotuner and `check` both use it, so that an engine that wins also passes
// `check`.
constexpr Deviation tolerance(Precision precision) {
  if (precision == Precision::kBf16) {
    return {8e-3, 6e-2};
  }
  const bool has_ten_bits = precision == Precision::kTf32 || precision == Precision::kFp16;
  return has_ten_bits ? Deviation{2e-3, 2e-2} : Deviation{1e-4, 2e-3};
}

}  // namespace cnnbench
