#pragma once

#include "kernels/cpu/slices.h"

namespace cnnbench::kernels::cpu {
namespace {

template <class T>
Floats gated_gradient(const BackwardChain& a, int64_t i) {
  Floats g = load(static_cast<const T*>(a.dy) + i);
  if (a.second_dy != nullptr) {
    g += load(static_cast<const T*>(a.second_dy) + i);
  }
  if (a.function == Function::kIdentity) {
    return g;
  }
  const Floats y = load(static_cast<const T*>(a.y) + i);
  if (a.function == Function::kSigmoid) {
    return g * y * (1 - y);
  }
  g = y > 0 ? g : Floats{};
  return a.function == Function::kRelu ? g : (y < 6 ? g : Floats{});
}

// Stores g, and sums g and g * (x - mean). `a` is a copy, which the stores cannot alias.
template <class T>
Sums gate_and_sum(const BackwardChain a, const Slice& slice) {
  const Floats mean = load_or(a.mean, slice.block * kLanes, 0);
  Sums sums{};
  for_each_run(a.images, slice, [&](int64_t first, int64_t end) {
    Floats sum{};
    Floats product{};
    for (int64_t i = first; i < end; i += kLanes) {
      const Floats g = gated_gradient<T>(a, i);
      if (a.g != nullptr) {
        store(static_cast<T*>(a.g) + i, g);
      }
      sum += g;
      if (a.x != nullptr) {
        product += g * (load(static_cast<const T*>(a.x) + i) - mean);
      }
    }
    sums.add(sum, product);
  });
  return sums;
}

template <class T>
void finish_gradients(const BackwardChain a, const Slice& slice, const Sums& sums) {
  const int64_t channel = slice.block * kLanes;
  const Floats inverse_deviation = inverse_root(load_or(a.variance, channel, 1) + a.epsilon);
  Floats dshift{};
  Floats dgamma{};
  for (int lane = 0; lane < kLanes; ++lane) {
    dshift[lane] = static_cast<float>(sums.first[lane]);
    dgamma[lane] = static_cast<float>(sums.second[lane]) * inverse_deviation[lane];
  }
  if (slice.first == 0 && a.dshift != nullptr) {
    store(a.dshift + channel, dshift);
  }
  if (slice.first == 0 && a.dgamma != nullptr) {
    store(a.dgamma + channel, dgamma);
  }
  if (a.dx == nullptr) {
    return;
  }
  const auto rows = static_cast<float>(a.images.count * a.images.pixels());
  const Floats mean = load(a.mean + channel);
  const Floats scale = load_or(a.gamma, channel, 1) * inverse_deviation;
  const Floats offset = dshift / rows;
  const Floats tilt = dgamma * inverse_deviation / rows;
  for_each_run(a.images, slice, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; i += kLanes) {
      const Floats g =
          a.g != nullptr ? load(static_cast<const T*>(a.g) + i) : gated_gradient<T>(a, i);
      const Floats centred = load(static_cast<const T*>(a.x) + i) - mean;
      store(static_cast<T*>(a.dx) + i, scale * (g - offset - centred * tilt));
    }
  });
}

// With one pixel an image, a block's rows lie far apart, so whole rows are streamed instead.
template <class T>
void backward_rows(const BackwardChain a) {
  constexpr int64_t kTile = 32;
  constexpr int64_t kRowsInFloat = 512;
  const int64_t blocks = block_count(a.images);
  const int64_t tile = std::clamp<int64_t>(blocks / omp_get_max_threads(), 1, kTile);
#pragma omp parallel for schedule(static)
  for (int64_t first = 0; first < blocks; first += tile) {
    const int64_t count = std::min(tile, blocks - first);
    Floats totals[kTile] = {};
    for (int64_t top = 0; top < a.images.count; top += kRowsInFloat) {
      Floats sums[kTile] = {};
      for (int64_t row = top; row < std::min(top + kRowsInFloat, a.images.count); ++row) {
        for (int64_t k = 0; k < count; ++k) {
          const int64_t i = (row * blocks + first + k) * kLanes;
          const Floats g = gated_gradient<T>(a, i);
          if (a.g != nullptr) {
            store(static_cast<T*>(a.g) + i, g);
          }
          sums[k] += g;
        }
      }
      for (int64_t k = 0; k < count; ++k) {
        totals[k] += sums[k];
      }
    }
    for (int64_t k = 0; k < count && a.dshift != nullptr; ++k) {
      store(a.dshift + (first + k) * kLanes, totals[k]);
    }
  }
}

template <class T>
void backward_chain(const BackwardChain& a) {
  if (a.images.pixels() == 1 && a.x == nullptr) {
    backward_rows<T>(a);
    return;
  }
  reduce_then_apply(
      a.images, [&](const Slice& slice) { return gate_and_sum<T>(a, slice); },
      [&](const Slice& slice, const Sums& sums) { finish_gradients<T>(a, slice, sums); });
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
