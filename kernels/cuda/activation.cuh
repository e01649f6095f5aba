#pragma once

#include "kernels/cuda/tiling.cuh"

namespace cnnbench::kernels::cuda {

CNNBENCH_DEVICE float relu_ceiling(Function function) {
  return function == Function::kRelu6 ? 6.0F : INFINITY;
}

// Whether a ReLU with output `y` passes its gradient.
CNNBENCH_DEVICE bool passes(float y, float ceiling) {
  return y > 0 && y < ceiling;
}

// Comparisons keep a NaN, which fmaxf would hide. `real` counts the channels that are not padding.
template <class L>
CNNBENCH_DEVICE void activate(Function function, int real, Floats<L::kWidth>& values) {
  if (function == Function::kSigmoid) {
    CNNBENCH_UNROLL
    for (int i = 0; i < L::kWidth; ++i) {
      values[i] = __fdividef(L::channel(i) < real ? 1 : 0, 1 + __expf(-values[i]));
    }
  } else if (function != Function::kIdentity) {
    CNNBENCH_UNROLL
    for (int i = 0; i < L::kWidth; ++i) {
      values[i] = values[i] < 0 ? 0 : values[i];
    }
  }
  if (function == Function::kRelu6) {
    CNNBENCH_UNROLL
    for (int i = 0; i < L::kWidth; ++i) {
      values[i] = values[i] > 6 ? 6 : values[i];
    }
  }
}

// The ReLU mask is computed from the values as they are stored, since rounding can move a value
// onto either bound.
template <class L>
CNNBENCH_DEVICE uint8_t relu_mask_of(Function function, const typename L::Packed& pack) {
  unsigned bits = 0;
  if constexpr (L::kWidth == 8) {
    // At full memory bandwidth there is no time to test the values one by one. Adding 0x7FFF to a
    // nonzero magnitude carries into the sign bit, which tests two values at once.
    if (function == Function::kRelu) {
      CNNBENCH_UNROLL
      for (int i = 0; i < 4; ++i) {
        bits |= (((pack.pairs[i] & 0x7FFF7FFF) + 0x7FFF7FFF) & 0x80008000) >> (15 - 2 * i);
      }
      return static_cast<uint8_t>(bits | bits >> 15);
    }
  }
  const auto values = widen(pack);
  const float ceiling = relu_ceiling(function);
  CNNBENCH_UNROLL
  for (int i = 0; i < L::kWidth; ++i) {
    bits |= passes(values[i], ceiling) ? 1U << i : 0;
  }
  return static_cast<uint8_t>(bits);
}

// Multiplies the gradients by the activation's derivative at output `y`.
template <int kWidth>
CNNBENCH_DEVICE void take_slope(Function function, const Floats<kWidth>& y, Floats<kWidth>& g) {
  if (function == Function::kSigmoid) {
    CNNBENCH_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      g[i] *= y[i] * (1 - y[i]);
    }
    return;
  }
  const float ceiling = relu_ceiling(function);
  CNNBENCH_UNROLL
  for (int i = 0; i < kWidth; ++i) {
    g[i] = passes(y[i], ceiling) ? g[i] : 0;
  }
}

}  // namespace cnnbench::kernels::cuda
