#pragma once

#include "kernels/cuda/tiling.cuh"

// The constants with which a thread applies a batch norm, or its gradient, to its column.
namespace cnnbench::kernels::cuda {

// y = (x - mean) * scale + shift
template <class L>
struct Scaling {
  Floats<L::kChannels> mean, scale, shift;

  CNNBENCH_DEVICE Floats<L::kWidth> apply(Floats<L::kWidth> x) const {
    CNNBENCH_UNROLL
    for (int i = 0; i < L::kWidth; ++i) {
      const int k = L::channel(i);
      x[i] = (x[i] - mean[k]) * scale[k] + shift[k];
    }
    return x;
  }
};

template <class L>
CNNBENCH_DEVICE Scaling<L> load_scaling(const Normalization& norm, unsigned column) {
  Scaling<L> s{load_column<L>(norm.mean, column, 0), load_column<L>(norm.gamma, column, 1),
               load_column<L>(norm.shift, column, 0)};
  const auto variance = load_column<L>(norm.variance, column, 1);
  CNNBENCH_UNROLL
  for (int k = 0; k < L::kChannels; ++k) {
    s.scale[k] *= norm.variance != nullptr ? rsqrtf(variance[k] + norm.epsilon) : 1;
  }
  return s;
}

// dx = scale * (g - offset - (x - mean) * tilt)
template <class L>
struct Slopes {
  Floats<L::kChannels> mean, scale, offset, tilt;

  CNNBENCH_DEVICE Floats<L::kWidth> dx(Floats<L::kWidth> g, const Floats<L::kWidth>& x) const {
    CNNBENCH_UNROLL
    for (int i = 0; i < L::kWidth; ++i) {
      const int k = L::channel(i);
      g[i] = scale[k] * (g[i] - offset[k] - (x[i] - mean[k]) * tilt[k]);
    }
    return g;
  }
};

// `rows` is the number of values per channel. The gradient's sums must be finished.
template <class L>
CNNBENCH_DEVICE Slopes<L> load_slopes(const NormGradient& a, unsigned column, unsigned rows) {
  Slopes<L> s{load_column<L>(a.norm.mean, column, 0), load_column<L>(a.norm.gamma, column, 1),
              load_column<L>(a.dshift, column, 0), load_column<L>(a.dgamma, column, 0)};
  const auto variance = load_column<L>(a.norm.variance, column, 1);
  const float share = 1.0F / rows;
  CNNBENCH_UNROLL
  for (int k = 0; k < L::kChannels; ++k) {
    const float inverse_deviation = rsqrtf(variance[k] + a.norm.epsilon);
    s.scale[k] *= inverse_deviation;
    s.offset[k] *= share;
    s.tilt[k] *= share * inverse_deviation;
  }
  return s;
}

}  // namespace cnnbench::kernels::cuda
