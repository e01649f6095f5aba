#pragma once

#include "kernels/cpu/lanes.h"

// This is the form in which the direct convolution reads its weights. direct.h explains the terms.
namespace cnnbench::kernels::cpu::direct {
namespace {

// One multiplication takes a word of 32 bits from each side: one float, or two channels in bf16.
template <class T>
constexpr int kWords = kLanes * sizeof(T) / sizeof(float);

inline int64_t tap_count(const Direct& a) {
  return int64_t{a.live_rows.size()} * a.live_columns.size();
}

inline int64_t slab_count(const Direct& a) {
  return block_count(a.in) * tap_count(a);
}

inline int64_t panel_count(const Direct& a) {
  return divide_up(block_count(a.out), 2);
}

template <class T>
size_t panel_bytes(const Direct& a) {
  return panel_count(a) * slab_count(a) * kWords<T> * 2 * sizeof(Floats);
}

// Writes the words of one slab of one block of filters. `taps` is [channel][filter], or for a
// turned convolution [filter][channel].
template <class T>
void write_slab(const float* taps, bool is_turned, Words* words) {
  T rows[kLanes][kLanes];
  for (int64_t i = 0; i < kLanes; ++i) {
    store(rows[i], load(taps + i * kLanes));
  }
  for (int k = 0; k < kWords<T>; ++k, words += 2) {
    if (is_turned) {
      Words column;
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) {
        column[lane] = load_as<uint32_t>(&rows[lane][k * kLanes / kWords<T>]);
      }
      *words = column;
    } else if constexpr (std::is_same_v<T, float>) {
      *words = load_as<Words>(rows[k]);
    } else {
      *words = interleaved(rows[2 * k], rows[2 * k + 1]);
    }
  }
}

// Writes `a.panels` from `a.w`, as [panel][slab][word][one of two vectors][filter].
template <class T>
void write_panels(const Direct& a) {
  const int64_t ins = block_count(a.in);
  const int64_t outs = block_count(a.out);
  const int64_t taps = int64_t{a.window.height} * a.window.width;
#pragma omp parallel for schedule(static) collapse(2)
  for (int64_t out = 0; out < outs; ++out) {
    for (int64_t in = 0; in < ins; ++in) {
      const int64_t slab = (out / 2 * ins + in) * tap_count(a);
      Words* words = static_cast<Words*>(a.panels) + slab * kWords<T> * 2 + out % 2;
      for (int i = a.live_rows.first; i < a.live_rows.end; ++i) {
        for (int j = a.live_columns.first; j < a.live_columns.end; ++j, words += kWords<T> * 2) {
          const int64_t tap = int64_t{i} * a.window.width + j;
          const int64_t at =
              a.is_turned ? (in * outs + out + 1) * taps - 1 - tap : (out * ins + in) * taps + tap;
          write_slab<T>(a.w + at * kLanes * kLanes, a.is_turned, words);
        }
      }
    }
  }
}

}  // namespace
}  // namespace cnnbench::kernels::cpu::direct
