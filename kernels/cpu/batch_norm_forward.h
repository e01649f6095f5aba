#pragma once

#include "kernels/cpu/slices.h"

namespace cnnbench::kernels::cpu {
namespace {

struct Moments {
  Floats mean, variance;
};

// The comparisons are written so that a NaN stays a NaN.
inline Floats activate(Function function, Floats x, Ints real) {
  switch (function) {
    case Function::kRelu:
      return x < 0 ? Floats{} : x;
    case Function::kRelu6:
      x = x < 0 ? Floats{} : x;
      return x > 6 ? splat(6) : x;
    case Function::kSigmoid:
      return real ? 1 / (1 + exponential(-x)) : Floats{};
    case Function::kIdentity:
      break;
  }
  return x;
}

// y = (x - mean) * scale + shift
struct Scaling {
  Floats mean, scale, shift;

  Floats apply(Floats x) const { return (x - mean) * scale + shift; }
};

inline Scaling scaling_of(const Normalization& norm, int64_t block, const Moments& moments) {
  const Floats gamma = load_or(norm.gamma, block * kLanes, 1);
  return {moments.mean,
          norm.variance != nullptr ? gamma * inverse_root(moments.variance + norm.epsilon) : gamma,
          load_or(norm.shift, block * kLanes, 0)};
}

inline Scaling load_scaling(const Normalization& norm, int64_t block) {
  return scaling_of(
      norm, block,
      {load_or(norm.mean, block * kLanes, 0), load_or(norm.variance, block * kLanes, 1)});
}

// Returns a function run(first element, end element) that writes y for one block of channels.
template <class T>
auto forward_run(const ForwardChain& a, int64_t block, const Scaling& scaling) {
  return [x = static_cast<const T*>(a.x), residual = static_cast<const T*>(a.residual),
          y = static_cast<T*>(a.y), function = a.function, scaling,
          residual_scaling = load_scaling(a.residual_norm, block),
          real = real_lanes(a.images, block)](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; i += kLanes) {
      Floats value = scaling.apply(load(x + i));
      if (residual != nullptr) {
        value += residual_scaling.apply(load(residual + i));
      }
      store(y + i, activate(function, value, real));
    }
  };
}

// The sums are taken around a pivot, one of the channel's own values, so that a large mean causes
// no cancellation in the variance.
template <class T>
Floats pivot_of(const ForwardChain& a, int64_t block) {
  const int64_t centre = int64_t{a.images.height / 2} * a.images.width + a.images.width / 2;
  return load(static_cast<const T*>(a.x) + vector_at(a.images, 0, block, centre));
}

template <class T>
Sums sum_around_pivot(const ForwardChain& a, const Slice& slice) {
  const T* x = static_cast<const T*>(a.x);
  const Floats pivot = pivot_of<T>(a, slice.block);
  Sums sums{};
  for_each_run(a.images, slice, [&](int64_t first, int64_t end) {
    // Independent accumulators hide the latency of the additions.
    constexpr int kChains = 4;
    Floats sum[kChains] = {};
    Floats squares[kChains] = {};
    const auto add = [&](int chain, int64_t i) {
      const Floats difference = load(x + i) - pivot;
      sum[chain] += difference;
      squares[chain] += difference * difference;
    };
    int64_t i = first;
    while (end - i >= int64_t{kChains} * kLanes) {
#pragma GCC unroll 4
      for (int chain = 0; chain < kChains; ++chain, i += kLanes) {
        add(chain, i);
      }
    }
    for (; i < end; i += kLanes) {
      add(0, i);
    }
    sums.add(sum[0] + sum[1] + (sum[2] + sum[3]),
             squares[0] + squares[1] + (squares[2] + squares[3]));
  });
  return sums;
}

inline Moments moments_from(const Sums& sums, Floats pivot, double rows) {
  Moments moments{};
  for (int lane = 0; lane < kLanes; ++lane) {
    const double offset = sums.first[lane] / rows;
    moments.mean[lane] = static_cast<float>(pivot[lane] + offset);
    moments.variance[lane] =
        static_cast<float>(std::max(sums.second[lane] / rows - offset * offset, 0.0));
  }
  return moments;
}

inline void record_moments(const Statistics& a, int64_t first, const Moments& moments,
                           double rows) {
  const auto keep = static_cast<float>(a.decay);
  const auto take = static_cast<float>(1 - a.decay);
  const auto unbias = static_cast<float>(rows / std::max(rows - 1, 1.0));
  store(a.mean + first, moments.mean);
  store(a.variance + first, moments.variance);
  store(a.running_mean + first, keep * load(a.running_mean + first) + take * moments.mean);
  store(a.running_variance + first,
        keep * load(a.running_variance + first) + take * unbias * moments.variance);
}

// With one pixel per image, a plane is a single vector, so this variant streams whole rows instead.
template <class T>
void forward_rows(const ForwardChain a) {
  const int64_t blocks = block_count(a.images);
#pragma omp parallel for schedule(static) firstprivate(a)
  for (int64_t row = 0; row < a.images.count; ++row) {
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t i = (row * blocks + block) * kLanes;
      Floats value =
          load(static_cast<const T*>(a.x) + i) + load_or(a.norm.shift, block * kLanes, 0);
      if (a.residual != nullptr) {
        value += load(static_cast<const T*>(a.residual) + i);
      }
      store(static_cast<T*>(a.y) + i, activate(a.function, value, real_lanes(a.images, block)));
    }
  }
}

template <class T>
void forward_chain(const ForwardChain& a) {
  if (a.images.pixels() == 1 && a.norm.variance == nullptr && a.statistics.mean == nullptr) {
    forward_rows<T>(a);
    return;
  }
  if (a.statistics.mean == nullptr) {
    for_each_plane(a.images, [&](int64_t image, int64_t block) {
      const int64_t first = vector_at(a.images, image, block, 0);
      forward_run<T>(a, block, load_scaling(a.norm, block))(first,
                                                            first + a.images.pixels() * kLanes);
    });
    return;
  }
  const auto rows = static_cast<double>(a.images.count * a.images.pixels());
  reduce_then_apply(
      a.images, [&](const Slice& slice) { return sum_around_pivot<T>(a, slice); },
      [&](const Slice& slice, const Sums& sums) {
        const Moments moments = moments_from(sums, pivot_of<T>(a, slice.block), rows);
        if (slice.first == 0) {
          record_moments(a.statistics, slice.block * kLanes, moments, rows);
        }
        if (a.y != nullptr) {
          for_each_run(a.images, slice,
                       forward_run<T>(a, slice.block, scaling_of(a.norm, slice.block, moments)));
        }
      });
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
