#pragma once

#include "kernels/cpu/slices.h"

namespace cnnbench::kernels::cpu {
namespace {

// Writes a slice of the result, and returns its share of the slope's gradient.
template <class T>
Sums prelu_slice(const Prelu<Images> a, const Slice& slice) {
  const T* x = static_cast<const T*>(a.x);
  const T* dy = static_cast<const T*>(a.dy != nullptr ? a.dy : a.x);
  const Floats slope = a.is_shared ? splat(a.slope[0]) : load(a.slope + slice.block * kLanes);
  Sums sums{};
  for_each_run(a.images, slice, [&](int64_t first, int64_t end, int64_t) {
    Floats sum{};
    for (int64_t i = first; i < end; i += kLanes) {
      prefetch_after(x + i);
      const Floats value = load(x + i);
      const Floats g = load(dy + i);
      sum += value > 0 ? Floats{} : g * value;
      if (a.result != nullptr) {
        store(static_cast<T*>(a.result) + i, value > 0 ? g : g * slope);
      }
    }
    sums.add(sum, Floats{});
  });
  return sums;
}

// With one slope for all channels, the tensor is taken as a single block.
template <class T>
void prelu(const Prelu<Images>& arguments) {
  Prelu<Images> a = arguments;
  if (a.is_shared) {
    a.images = {a.images.count * block_count(a.images), a.images.height, a.images.width, kLanes};
  }
  reduce_then_apply(
      a.images, [&](const Slice& slice) { return prelu_slice<T>(a, slice); },
      [&](const Slice& slice, const Sums& sums) {
        if (slice.first != 0 || a.dslope == nullptr) {
          return;
        }
        Floats dslope{};
        for (int lane = 0; lane < kLanes; ++lane) {
          dslope[a.is_shared ? 0 : lane] += static_cast<float>(sums.first[lane]);
        }
        store(a.dslope + slice.block * kLanes, dslope);
      });
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
