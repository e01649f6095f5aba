#pragma once

#include "kernels/cpu/lanes.h"

// With a small batch, a dense layer is bound by memory bandwidth. A general GEMM first packs the
// weights into panels, which doubles its time. This kernel reads each weight once, in place.
namespace cnnbench::kernels::cpu {
namespace {

// A tile and its operands fit in sixteen registers. Past the edge of a matrix, a tile repeats the
// last row.
constexpr int kTileImages = 4;
constexpr int kTileUnits = 3;

using Tile = Floats[kTileImages][kTileUnits];

inline void add_dots(const ThinDense& a, int64_t image, int64_t unit, int64_t first, int64_t end,
                     Tile& totals) {
  const float* x[kTileImages];
  const float* w[kTileUnits];
  for (int i = 0; i < kTileImages; ++i) {
    x[i] = a.x + std::min(image + i, a.images - 1) * a.features;
  }
  for (int j = 0; j < kTileUnits; ++j) {
    w[j] = a.w + std::min(unit + j, a.units - 1) * a.features;
  }
  Tile sums = {};
  for (int64_t k = first; k < end; k += kLanes) {
#pragma GCC unroll 4
    for (int i = 0; i < kTileImages; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kTileUnits; ++j) {
        sums[i][j] += load(x[i] + k) * load(w[j] + k);
      }
    }
  }
  for (int i = 0; i < kTileImages; ++i) {
    for (int j = 0; j < kTileUnits; ++j) {
      totals[i][j] += sums[i][j];
    }
  }
}

// Computes one tile of units for images [top, top + count).
inline void dense_block(const ThinDense& a, int64_t top, int64_t count, int64_t unit) {
  constexpr int64_t kFeaturesInCache = 512;
  Tile totals[ThinDense::kMaxImages / kTileImages] = {};
  for (int64_t first = 0; first < a.features; first += kFeaturesInCache) {
    for (int64_t i = 0; i < count; i += kTileImages) {
      add_dots(a, top + i, unit, first, std::min(first + kFeaturesInCache, a.features),
               totals[i / kTileImages]);
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < std::min<int64_t>(kTileUnits, a.units - unit); ++j) {
      a.y[(top + i) * a.y_row_stride + unit + j] =
          sum_of(totals[i / kTileImages][i % kTileImages][j]);
    }
  }
}

inline void thin_dense(const ThinDense& a) {
  const bool few_units = a.units < int64_t{kTileUnits} * omp_get_max_threads();
  const int64_t block = few_units ? kTileImages : a.images;
#pragma omp parallel for schedule(static) collapse(2)
  for (int64_t unit = 0; unit < a.units; unit += kTileUnits) {
    for (int64_t top = 0; top < a.images; top += block) {
      dense_block(a, top, std::min(block, a.images - top), unit);
    }
  }
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
