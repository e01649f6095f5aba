#pragma once

#include "kernels/cpu/scaling.h"
#include "kernels/cpu/slices.h"

namespace cnnbench::kernels::cpu {
namespace {

template <class T>
void run(const Multiply<Images>& a) {
  const int64_t elements = vector_at(a.images, a.images.count, 0, 0);
#pragma omp parallel for schedule(static) firstprivate(a)
  for (int64_t i = 0; i < elements; i += kLanes) {
    store(static_cast<T*>(a.y) + i,
          load(static_cast<const T*>(a.a) + i) * load(static_cast<const T*>(a.b) + i));
  }
}

template <class T>
void image_dots(const Multiply<Images>& a) {
  for_each_plane(a.images, [&](int64_t image, int64_t block) {
    Floats total{};
    for_each_run(
        a.images, plane_of(a.images, image, block), [&](int64_t first, int64_t end, int64_t) {
          Floats sum{};
          for (int64_t i = first; i < end; i += kLanes) {
            sum += load(static_cast<const T*>(a.a) + i) * load(static_cast<const T*>(a.b) + i);
          }
          total += sum;
        });
    store(static_cast<T*>(a.y) + per_image_at(a.images, image, block), total);
  });
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
