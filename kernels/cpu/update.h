#pragma once

#include "kernels/cpu/lanes.h"

namespace cnnbench::kernels::cpu {
namespace {

template <Method kMethod>
float update_range(const Update a, float rate, int64_t first, int64_t end) {
  constexpr bool kHasFirst = kMethod != Method::kSgd;
  constexpr bool kHasSecond = kMethod == Method::kRmsProp || kMethod == Method::kAdam;
  float squares = 0;
#pragma omp simd reduction(+ : squares)
  for (int64_t i = first; i < end; ++i) {
    const float weight = a.weights[i];
    float first_moment = kHasFirst ? a.first_moments[i] : 0;
    float second_moment = kHasSecond ? a.second_moments[i] : 0;
    a.weights[i] =
        updated<kMethod>(a.rule, rate, weight, a.gradients[i], first_moment, second_moment);
    if constexpr (kHasFirst) {
      a.first_moments[i] = first_moment;
    }
    if constexpr (kHasSecond) {
      a.second_moments[i] = second_moment;
    }
    squares += weight * weight;
  }
  return squares;
}

inline double update(const Update& a, float rate) {
  constexpr int64_t kChunk = 8192;
  constexpr std::array kRanges = {update_range<Method::kSgd>, update_range<Method::kMomentum>,
                                  update_range<Method::kRmsProp>, update_range<Method::kAdam>};
  const auto range = kRanges[static_cast<int>(a.rule.method)];
  double squares = 0;
#pragma omp parallel for schedule(static) reduction(+ : squares) if (a.count > kChunk)
  for (int64_t first = 0; first < a.count; first += kChunk) {
    squares += range(a, rate, first, std::min(first + kChunk, a.count));
  }
  return squares;
}

inline void add_floats(const AddFloats& a) {
#pragma omp parallel for schedule(static)
  for (int64_t i = 0; i < a.count; i += kLanes) {
    store(a.sum + i, load(a.a + i) + load(a.b + i));
  }
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
