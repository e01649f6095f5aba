#pragma once

#include "kernels/cpu/lanes.h"

namespace cnnbench::kernels::cpu {
namespace {

template <class T>
void squared_error(const SquaredError& a) {
  const auto values = static_cast<double>(a.images.count * a.images.pixels() * a.images.channels);
  const auto scale = static_cast<float>(2 / values);
  const int64_t image_size = vector_at(a.images, 1, 0, 0);
  double total = 0;
#pragma omp parallel for schedule(static) reduction(+ : total)
  for (int64_t image = 0; image < a.images.count; ++image) {
    Floats squares{};
    for (int64_t i = image * image_size; i < (image + 1) * image_size; i += kLanes) {
      const Floats error =
          load(static_cast<const T*>(a.y) + i) - load(static_cast<const T*>(a.target) + i);
      squares += error * error;
      store(static_cast<T*>(a.dy) + i, error * scale);
    }
    total += sum_of(squares);
  }
  a.loss[0] = static_cast<float>(total / values);
}

inline void add_floats(const AddFloats& a) {
#pragma omp parallel for schedule(static)
  for (int64_t i = 0; i < a.count; i += kLanes) {
    store(a.sum + i, load(a.a + i) + load(a.b + i));
  }
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
