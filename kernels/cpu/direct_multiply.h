#pragma once

#include "kernels/cpu/direct_panels.h"
#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/slices.h"

// This is the inner loop of the direct convolution. direct.h explains the terms.
namespace cnnbench::kernels::cpu::direct {
namespace {

constexpr int kTile = kLanes == 16 ? 14 : 6;  // this leaves four registers for the operands
constexpr int kHalfTile = kTile / 2;
#ifdef CNNBENCH_UNROLLS_WORDS
constexpr int kUnrolledWords = kLanes;
#else
constexpr int kUnrolledWords = 1;
#endif

// Some blocks of channels, and what ends their part of the sum.
struct Stage {
  int64_t first_block, blocks;
  bool is_last;
  Epilogue epilogue;
};

template <class T>
struct Tile {
  const T* x;
  int64_t slab_stride;
  int first, end;  // the pixels of the tile that are stored
  bool is_one_run;
  int64_t y[kTile];  // their elements in the first block of y
};

// Multiplies tiles by one panel, which has so many vectors of filters.
template <class T, int kVectors>
class Panel {
 public:
  // While its `tiles` tiles are multiplied, they share the prefetching of the next panel.
  Panel(const Direct& a, const Stage& stage, int64_t panel, int64_t tiles)
      : words_(static_cast<const Floats*>(a.panels) +
               (panel * slab_count(a) + stage.first_block * tap_count(a)) * kSlabVectors),
        slabs_(stage.blocks * tap_count(a)),
        last_words_((a.in.channels - 1) % kLanes * kWords<T> / kLanes + 1),
        whole_slabs_(stage.is_last && last_words_ < kWords<T> ? slabs_ - tap_count(a) : slabs_),
        ahead_(reinterpret_cast<const char*>(words_ + slab_count(a) * kSlabVectors)),
        lines_ahead_(divide_up(kSlabVectors * sizeof(Floats) / kLineBytes, tiles)),
        plane_(a.out.pixels() * kLanes),
        first_block_(2 * panel),
        finishers_{{stage.epilogue, a.out, a.y, 2 * panel},
                   {stage.epilogue, a.out, a.y, 2 * panel + kVectors - 1}} {}

  // With `prefetches_x`, this also asks for the pixels of the next tile.
  template <int kPixels>
  CNNBENCH_PORTABLE void multiply(const Tile<T>& tile, bool prefetches_x) {
    Floats sums[kVectors][kPixels] = {};
    const Floats* w = words_;
    const T* x = tile.x;
    const char* ahead = ahead_;
    int64_t slab = 0;
    for (; slab < whole_slabs_; ++slab, w += kSlabVectors, x += tile.slab_stride) {
      if (prefetches_x) {
        prefetch_run<sizeof(T) * kLanes * kPixels, 0, 2>(x + kTile * kLanes);
      }
      int64_t line = 0;
      do {
        __builtin_prefetch(ahead, 0, 2);
        ahead += kLineBytes;
      } while (++line < lines_ahead_);
#pragma GCC unroll kUnrolledWords
      for (int k = 0; k < kWords<T>; ++k) {
        add_word(x, w, k, sums);
      }
    }
    ahead_ = ahead;
    // The last block of channels may end in padding, which is left out.
    for (; slab < slabs_; ++slab, w += kSlabVectors, x += tile.slab_stride) {
#pragma GCC unroll 1
      for (int k = 0; k < last_words_; ++k) {
        add_word(x, w, k, sums);
      }
    }
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) {
      put(tile, v, sums[v]);
    }
  }

  // Call this once all of these pixels, counted through the batch, have been multiplied.
  void end_pixels(const Images& out, int64_t first, int64_t end) const {
    for (int v = 0; v < kVectors && finishers_[v].has_second_pass(); ++v) {
      for_each_run(out, {first_block_ + v, first, end}, [&](int64_t from, int64_t to, int64_t) {
        finishers_[v].end_run(from, (to - from) / kLanes);
      });
    }
  }

 private:
  static constexpr int64_t kSlabVectors = int64_t{2} * kWords<T>;

  template <int kPixels>
  static CNNBENCH_PORTABLE void add_word(const T* x, const Floats* w, int64_t k,
                                         Floats (&sums)[kVectors][kPixels]) {
    const Floats filters[2] = {w[2 * k], w[2 * k + kVectors - 1]};
#pragma GCC unroll 14
    for (int64_t i = 0; i < kPixels; ++i) {
      const Floats word = splat_word(reinterpret_cast<const float*>(x) + i * kWords<T> + k);
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) {
        sums[v][i] = add_products<T>(sums[v][i], word, filters[v]);
      }
    }
  }

  template <int kPixels>
  CNNBENCH_PORTABLE void put(const Tile<T>& tile, int v, Floats (&sums)[kPixels]) const {
    const Finisher<T>& finisher = finishers_[v];
    const int64_t block = (first_block_ + v) * plane_;
    if (tile.is_one_run && tile.end - tile.first == kPixels) {
      finisher.template prefetch<kPixels>(block + tile.y[0] + int64_t{2} * kTile * kLanes);
      finisher.put_run(block + tile.y[0], sums);
    } else {
      finisher.put_some(sums, {tile.first, tile.end}, [&](int i) { return block + tile.y[i]; });
    }
  }

  const Floats* words_;
  int64_t slabs_;
  int last_words_;
  int64_t whole_slabs_;
  const char* ahead_;
  int64_t lines_ahead_;
  int64_t plane_, first_block_;
  Finisher<T> finishers_[2];
};

}  // namespace
}  // namespace cnnbench::kernels::cpu::direct
