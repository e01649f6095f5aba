#pragma once

#include <cmath>

#include "kernels/portable.h"

namespace cnnbench::kernels {

enum class Method { kSgd, kMomentum, kRmsProp, kAdam };

// The complements are rounded from doubles: 1 - 0.999F is off by a part in 10^5.
struct UpdateRule {
  Method method;
  float weight_decay;
  float clip;  // infinity for no clipping
  float first_decay, first_complement;
  float second_decay, second_complement;
  float epsilon;
};

// Returns the weight after one update. For Adam, `rate` already includes the bias correction.
template <Method kMethod>
CNNBENCH_PORTABLE float updated(const UpdateRule& rule, float rate, float weight, float gradient,
                                float& first, float& second) {
  float g = gradient + rule.weight_decay * weight;
  // These are comparisons because fmin and fmax would turn a NaN into the bound.
  g = g > rule.clip ? rule.clip : g;
  g = g < -rule.clip ? -rule.clip : g;
  if constexpr (kMethod == Method::kSgd) {
    return weight - rate * g;
  } else if constexpr (kMethod == Method::kMomentum) {
    first = rule.first_decay * first + g;
    return weight - rate * (g + rule.first_decay * first);
  } else if constexpr (kMethod == Method::kRmsProp) {
    second = rule.second_decay * second + rule.second_complement * g * g;
    first = rule.first_decay * first + rate * g / sqrtf(second + rule.epsilon);
    return weight - first;
  } else {
    first = rule.first_decay * first + rule.first_complement * g;
    second = rule.second_decay * second + rule.second_complement * g * g;
    return weight - rate * first / (sqrtf(second) + rule.epsilon);
  }
}

}  // namespace cnnbench::kernels
