#pragma once

#include "kernels/cpu/slices.h"

namespace cnnbench::kernels::cpu {
namespace {

template <class T>
Floats masked_gradient(const BackwardChain& a, int64_t i) {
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

// For each batch norm that shares the gradient g, this holds the sums of g and of g * (x - mean).
template <int kNorms>
struct GradientSums {
  Sums norms[kNorms];

  void add(const GradientSums& other) {
    for (int n = 0; n < kNorms; ++n) {
      norms[n].add(other.norms[n]);
    }
  }
};

// This pass also stores the masked gradient g. `a` is passed by value, so that the compiler knows
// that the stores cannot alias it.
template <class T, int kNorms>
GradientSums<kNorms> mask_and_sum(const BackwardChain a, const Slice& slice) {
  Floats means[kNorms];
  for (int n = 0; n < kNorms; ++n) {
    means[n] = load_or(a.norms[n].norm.mean, slice.block * kLanes, 0);
  }
  GradientSums<kNorms> sums{};
  for_each_run(a.images, slice, [&](int64_t first, int64_t end) {
    Floats sum{};
    Floats products[kNorms] = {};
    for (int64_t i = first; i < end; i += kLanes) {
      const Floats g = masked_gradient<T>(a, i);
      if (a.g != nullptr) {
        store(static_cast<T*>(a.g) + i, g);
      }
      sum += g;
      for (int n = 0; n < kNorms && a.x[0] != nullptr; ++n) {
        products[n] += g * (load(static_cast<const T*>(a.x[n]) + i) - means[n]);
      }
    }
    for (int n = 0; n < kNorms; ++n) {
      sums.norms[n].add(sum, products[n]);
    }
  });
  return sums;
}

// dx = scale * (g - offset - (x - mean) * tilt)
struct Slopes {
  Floats mean, scale, offset, tilt;

  Floats dx(Floats g, Floats x) const { return scale * (g - offset - (x - mean) * tilt); }
};

inline Floats inverse_deviation_of(const Normalization& norm, int64_t block) {
  return inverse_root(load_or(norm.variance, block * kLanes, 1) + norm.epsilon);
}

inline Slopes slopes_of(const Normalization& norm, const Images& images, int64_t block,
                        Floats dshift, Floats dgamma) {
  const auto rows = static_cast<float>(images.count * images.pixels());
  const Floats inverse_deviation = inverse_deviation_of(norm, block);
  return {load_or(norm.mean, block * kLanes, 0),
          load_or(norm.gamma, block * kLanes, 1) * inverse_deviation, dshift / rows,
          dgamma * inverse_deviation / rows};
}

// The first slice of a block also stores the parameters' gradients.
inline Slopes finish_sums(const NormGradient& out, const Images& images, const Slice& slice,
                          const Sums& sums) {
  Floats dshift{};
  Floats dgamma{};
  for (int lane = 0; lane < kLanes; ++lane) {
    dshift[lane] = static_cast<float>(sums.first[lane]);
    dgamma[lane] = static_cast<float>(sums.second[lane]);
  }
  dgamma *= inverse_deviation_of(out.norm, slice.block);
  if (slice.first == 0 && out.dshift != nullptr) {
    store(out.dshift + slice.block * kLanes, dshift);
  }
  if (slice.first == 0 && out.dgamma != nullptr) {
    store(out.dgamma + slice.block * kLanes, dgamma);
  }
  return slopes_of(out.norm, images, slice.block, dshift, dgamma);
}

template <class T, int kNorms>
void finish_gradients(const BackwardChain a, const Slice& slice, const GradientSums<kNorms>& sums) {
  Slopes slopes[kNorms];
  for (int n = 0; n < kNorms; ++n) {
    slopes[n] = finish_sums(a.norms[n], a.images, slice, sums.norms[n]);
  }
  if (a.norms[0].dx == nullptr) {
    return;
  }
  for_each_run(a.images, slice, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; i += kLanes) {
      const Floats g =
          a.g != nullptr ? load(static_cast<const T*>(a.g) + i) : masked_gradient<T>(a, i);
      for (int n = 0; n < kNorms; ++n) {
        store(static_cast<T*>(a.norms[n].dx) + i,
              slopes[n].dx(g, load(static_cast<const T*>(a.x[n]) + i)));
      }
    }
  });
}

template <class T, int kNorms>
void backward_blocks(const BackwardChain& a) {
  reduce_then_apply(
      a.images, [&](const Slice& slice) { return mask_and_sum<T, kNorms>(a, slice); },
      [&](const Slice& slice, const auto& sums) { finish_gradients<T>(a, slice, sums); });
}

// With one pixel per image, the rows of a channel block lie far apart, so this variant streams
// whole rows instead.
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
          const Floats g = masked_gradient<T>(a, i);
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
    for (int64_t k = 0; k < count && a.norms[0].dshift != nullptr; ++k) {
      store(a.norms[0].dshift + (first + k) * kLanes, totals[k]);
    }
  }
}

template <class T>
void backward_chain(const BackwardChain& a) {
  if (a.images.pixels() == 1 && a.x[0] == nullptr) {
    backward_rows<T>(a);
  } else if (a.x[1] == nullptr) {
    backward_blocks<T, 1>(a);
  } else {
    backward_blocks<T, 2>(a);
  }
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
