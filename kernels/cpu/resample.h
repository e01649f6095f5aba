#pragma once

#include "kernels/cpu/lanes.h"

namespace cnnbench::kernels::cpu {
namespace {

template <class T>
void resample_row(const Resample<Images> a, const T* x, int h, T* y) {
  const Tap* first_row = a.rows.taps + a.rows.starts[h];
  const Tap* end_row = a.rows.taps + a.rows.starts[h + 1];
  for (int64_t w = 0; w < a.out.width; ++w) {
    const Tap* first = a.columns.taps + a.columns.starts[w];
    const Tap* end = a.columns.taps + a.columns.starts[w + 1];
    Floats total{};
    for (const Tap* row = first_row; row < end_row; ++row) {
      const T* line = x + int64_t{row->source} * a.in.width * kLanes;
      Floats sum{};
      for (const Tap* column = first; column < end; ++column) {
        sum += column->weight * load(line + int64_t{column->source} * kLanes);
      }
      total += row->weight * sum;
    }
    store(y + w * kLanes, total);
  }
}

// The threads share rows, since one image of a few channels is a single plane.
template <class T>
void run(const Resample<Images>& a) {
#pragma omp parallel for schedule(static) collapse(2)
  for (int64_t plane = 0; plane < a.out.count * block_count(a.out); ++plane) {
    for (int h = 0; h < a.out.height; ++h) {
      resample_row(a, static_cast<const T*>(a.x) + plane * a.in.pixels() * kLanes, h,
                   static_cast<T*>(a.y) + (plane * a.out.height + h) * a.out.width * kLanes);
    }
  }
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
