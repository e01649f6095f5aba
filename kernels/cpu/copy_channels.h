#pragma once

#include "kernels/cpu/slices.h"

namespace cnnbench::kernels::cpu {
namespace {

// Copies channels [first, end) of one image. They must lie within one block of y and one block of
// x.
template <class T>
void copy_lanes(const CopyChannels& a, int64_t image, int first, int end) {
  const int64_t elements = a.out.pixels() * kLanes;
  const size_t bytes = (end - first) * sizeof(T);
  T* y = static_cast<T*>(a.y) + vector_at(a.out, image, first / kLanes, 0) + first % kLanes;
  if (a.x == nullptr) {
    for (int64_t i = 0; i < elements; i += kLanes) {
      std::memset(y + i, 0, bytes);
    }
    return;
  }
  const int source = first - a.offset;
  const T* x =
      static_cast<const T*>(a.x) + vector_at(a.in, image, source / kLanes, 0) + source % kLanes;
  if (end - first == kLanes) {
    std::memcpy(y, x, elements * sizeof(T));
    return;
  }
  for (int64_t i = 0; i < elements; i += kLanes) {
    std::memcpy(y + i, x + i, bytes);
  }
}

template <class T>
void copy_channels(const CopyChannels& a) {
#pragma omp parallel for schedule(static) collapse(2)
  for (int64_t image = 0; image < a.out.count; ++image) {
    for (int block = a.first / kLanes; block <= (a.end - 1) / kLanes; ++block) {
      const int block_end = std::min((block + 1) * kLanes, a.end);
      for (int first = std::max(block * kLanes, a.first); first < block_end;) {
        const int left_in_x = a.x == nullptr ? kLanes : kLanes - (first - a.offset) % kLanes;
        const int end = std::min(first + left_in_x, block_end);
        copy_lanes<T>(a, image, first, end);
        first = end;
      }
    }
  }
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
