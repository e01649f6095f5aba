#pragma once

#include "kernels/cpu/slices.h"

// These kernels shuffle channels, and pad or crop pixels.
namespace cnnbench::kernels::cpu {
namespace {

// Each block of x that has channels for a block of y is permuted and blended into it.
template <class T>
void run(const Shuffle<Images>& a) {
  const int64_t elements = a.images.pixels() * kLanes;
  for_each_plane(a.images, [&](int64_t image, int64_t block) {
    const Ints channels = lane_numbers() + static_cast<int32_t>(block * kLanes);
    const Ints sources = channels % a.groups * (a.images.channels / a.groups) + channels / a.groups;
    T* y = static_cast<T*>(a.y) + vector_at(a.images, image, block, 0);
    Ints waiting = real_lanes(a.images, block);
    for (int lane = 0; lane < kLanes; ++lane) {
      if (waiting[lane] == 0) {
        continue;
      }
      const int source = sources[lane] / kLanes;
      const Ints taken = waiting & (sources / kLanes == source);
      const Ints lanes = sources % kLanes;
      const T* x = static_cast<const T*>(a.x) + vector_at(a.images, image, source, 0);
      for (int64_t i = 0; i < elements; i += kLanes) {
        store(y + i, taken ? permute(load(x + i), lanes) : (lane > 0 ? load(y + i) : Floats{}));
      }
      waiting &= ~taken;
    }
  });
}

template <class T>
void run(const Pad<Images>& a) {
  for_each_plane(a.out, [&](int64_t image, int64_t block) {
    const T* x = static_cast<const T*>(a.x) + vector_at(a.in, image, block, 0);
    T* y = static_cast<T*>(a.y) + vector_at(a.out, image, block, 0);
    for (int64_t h = -a.top; h < a.out.height - a.top; ++h) {
      for (int64_t w = -a.left; w < a.out.width - a.left; ++w, y += kLanes) {
        const bool is_inside = h >= 0 && h < a.in.height && w >= 0 && w < a.in.width;
        store(y, is_inside ? load(x + (h * a.in.width + w) * kLanes) : Floats{});
      }
    }
  });
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
