#pragma once

#include "kernels/cpu/lanes.h"

// These kernels are the dgrad and wgrad of a dense layer with a small batch. Each passes once over
// the weights, in place, one strip of features at a time.
namespace cnnbench::kernels::cpu {
namespace {

constexpr int kMixRows = 4;
constexpr int kMixVectors = 2;
constexpr int64_t kMixWidth = int64_t{kMixVectors} * kLanes;

struct Rows {
  float* first;
  int64_t count, stride;
};

// The hardware prefetchers restart in each row, so the kernel prefetches the next rows of weights
// itself. This says on which side of the sum the weights are.
enum class Weights { kAreSummed, kAreWritten };

template <Weights kWeights, int kVectors>
[[gnu::always_inline]] inline void mix_tile(const Rows to, const Rows from,
                                            const float (*factors)[kMixRows], int64_t column) {
  constexpr bool kAdds = kWeights == Weights::kAreSummed;
  Floats sums[kMixRows][kVectors];
#pragma GCC unroll 4
  for (int64_t i = 0; i < kMixRows; ++i) {
#pragma GCC unroll 2
    for (int64_t v = 0; v < kVectors; ++v) {
      sums[i][v] = kAdds ? load(to.first + i * to.stride + column + v * kLanes) : Floats{};
    }
  }
  const float* row = from.first + column;
  int64_t j = 0;
  // With a loop that might not run, g++ keeps two copies of the sums and spills registers.
  do {
    if (kAdds) {
      __builtin_prefetch(row + from.count * from.stride, 0, 2);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kMixRows; ++i) {
#pragma GCC unroll 2
      for (int64_t v = 0; v < kVectors; ++v) {
        sums[i][v] += factors[j][i] * load(row + v * kLanes);
      }
    }
    row += from.stride;
  } while (++j < from.count);
#pragma GCC unroll 4
  for (int64_t i = 0; i < kMixRows; ++i) {
    float* first = to.first + i * to.stride + column;
    if (!kAdds) {
      __builtin_prefetch(first + kMixRows * to.stride, 1);
    }
#pragma GCC unroll 2
    for (int64_t v = 0; v < kVectors; ++v) {
      if (kAdds || i < to.count) {
        store(first + v * kLanes, sums[i][v]);
      }
    }
  }
}

// to[i] = the sum over j of factor(i, j) * from[j]. Sums are added to whole tiles of rows.
template <Weights kWeights, class Factor>
void mix(const Rows to, const Rows from, int64_t width, const Factor& factor) {
  for (int64_t top = 0; top < to.count; top += kMixRows) {
    const Rows rows{to.first + top * to.stride, to.count - top, to.stride};
    float factors[ThinDense::kMaxImages][kMixRows];
    for (int64_t j = 0; j < from.count; ++j) {
      for (int i = 0; i < kMixRows; ++i) {
        factors[j][i] = i < rows.count ? factor(top + i, j) : 0;
      }
    }
    int64_t column = 0;
    for (; column + kMixWidth <= width; column += kMixWidth) {
      mix_tile<kWeights, kMixVectors>(rows, from, factors, column);
    }
    if (column < width) {
      mix_tile<kWeights, 1>(rows, from, factors, column);
    }
  }
}

// Calls body(first feature, width, a buffer for that strip of all images). The buffer's rows stay
// in the cache, whereas rows that lie a power of two apart would evict each other.
template <class Body>
void for_each_strip(const ThinDense& a, const Body& body) {
  constexpr int64_t kWidest = 2080;  // shorter runs get less memory bandwidth
  const int64_t threads = omp_get_max_threads();
  const int64_t strips = (a.features + kWidest * threads - 1) / (kWidest * threads) * threads;
  const int64_t width = (a.features + strips * kMixWidth - 1) / (strips * kMixWidth) * kMixWidth;
#pragma omp parallel for schedule(static)
  for (int64_t first = 0; first < a.features; first += width) {
    alignas(Floats) float room[ThinDense::kMaxImages * kWidest];
    body(first, std::min(width, a.features - first), Rows{room, a.images, kWidest});
  }
}

inline void copy_rows(const Rows& to, const Rows& from, int64_t width) {
  for (int64_t i = 0; i < from.count; ++i) {
    std::memcpy(to.first + i * to.stride, from.first + i * from.stride, width * sizeof(float));
  }
}

inline void thin_dgrad(const ThinDense& a) {
  constexpr int64_t kBand = 8;
  for_each_strip(a, [&](int64_t first, int64_t width, const Rows& dx) {
    std::fill_n(dx.first, (dx.count + kMixRows - 1) / kMixRows * kMixRows * dx.stride, 0.0F);
    for (int64_t unit = 0; unit < a.units; unit += kBand) {
      const Rows w{a.w + unit * a.features + first, std::min(kBand, a.units - unit), a.features};
      mix<Weights::kAreSummed>(dx, w, width, [&](int64_t image, int64_t j) {
        return a.y[image * a.y_row_stride + unit + j];
      });
    }
    copy_rows({a.x + first, a.images, a.features}, dx, width);
  });
}

inline void thin_wgrad(const ThinDense& a) {
  for_each_strip(a, [&](int64_t first, int64_t width, const Rows& room) {
    Rows x{a.x + first, a.images, a.features};
    if (a.units > kMixRows) {
      copy_rows(room, x, width);
      x = room;
    }
    mix<Weights::kAreWritten>(
        {a.w + first, a.units, a.features}, x, width,
        [&](int64_t unit, int64_t image) { return a.y[image * a.y_row_stride + unit]; });
  });
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
