#pragma once

#include "kernels/cpu/activation.h"
#include "kernels/cpu/scaling.h"
#include "kernels/cpu/slices.h"

namespace cnnbench::kernels::cpu {
namespace {

// Writes y for a slice, and returns its sum.
template <class T>
[[gnu::noinline]] Floats write_outputs(const ForwardChain& a, const Slice& slice,
                                       const Scaling& scaling, const Scaling& residual_scaling) {
  const T* x = static_cast<const T*>(a.x);
  const T* residual = static_cast<const T*>(a.residual);
  T* y = static_cast<T*>(a.y);
  const Ints real = real_lanes(a.images, slice.block);
  Floats total{};
  with_activation(a.function, [&](const auto& function) {
    for_each_run(a.images, slice, [=, &a, &total](int64_t first, int64_t end, int64_t image) {
      const Floats gate = load_gate<T>(a.gate, a.images, image, slice.block);
      const Scaling gated{scaling.mean, scaling.scale * gate, scaling.shift * gate};
      Floats sum{};
      for (int64_t i = first; i < end; i += kLanes) {
        prefetch_after(x + i);
        prefetch_after(y + i);
        Floats value = gated.apply(load(x + i));
        if (residual != nullptr) {
          value += residual_scaling.apply(load(residual + i));
        }
        value = real ? function(value) : Floats{};
        store(y + i, value);
        // The mean is of the rounded values, as it is without fusion.
        sum += std::is_same_v<T, float> ? value : load(y + i);
      }
      total += sum;
    });
  });
  return total;
}

// With means, this takes the whole of each image that starts in the slice.
template <class T>
void forward_slice(const ForwardChain& a, const Slice& slice, const Scaling& scaling) {
  const Scaling residual_scaling = load_scaling(a.residual_norm, slice.block);
  if (a.means == nullptr) {
    write_outputs<T>(a, slice, scaling, residual_scaling);
    return;
  }
  const int64_t pixels = a.images.pixels();
  for (int64_t image = (slice.first + pixels - 1) / pixels; image * pixels < slice.end; ++image) {
    store(static_cast<T*>(a.means) + per_image_at(a.images, image, slice.block),
          write_outputs<T>(a, plane_of(a.images, image, slice.block), scaling, residual_scaling) /
              static_cast<float>(pixels));
  }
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
  for_each_run(a.images, slice, [&](int64_t first, int64_t end, int64_t) {
    // Independent accumulators hide the latency of the additions.
    constexpr int kChains = 4;
    Floats sum[kChains] = {};
    Floats squares[kChains] = {};
    const auto add = [&](int chain, int64_t i) {
      prefetch_after(x + i);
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
  if (a.images.pixels() == 1 && a.norm.variance == nullptr && a.norm.gamma == nullptr &&
      a.residual_norm.gamma == nullptr && a.residual_norm.variance == nullptr &&
      a.gate.values == nullptr && a.means == nullptr && a.statistics.mean == nullptr) {
    forward_rows<T>(a);
    return;
  }
  if (a.statistics.mean == nullptr) {
    for_each_plane(a.images, [&](int64_t image, int64_t block) {
      forward_slice<T>(a, plane_of(a.images, image, block), load_scaling(a.norm, block));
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
          forward_slice<T>(a, slice, scaling_of(a.norm, slice.block, moments));
        }
      });
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
