#pragma once

#include "kernels/cpu/scaling.h"
#include "kernels/cpu/slices.h"

// These are the stages of kernels/group_norm.h.
namespace cnnbench::kernels::cpu {
namespace {

// The forward sums are taken around one of the plane's own values, so that a large mean causes no
// cancellation.
template <class T>
void sum_plane(const GroupNorm<Images> a, int64_t image, int64_t block) {
  const T* x = static_cast<const T*>(a.x);
  const T* dy = static_cast<const T*>(a.dy);
  const int64_t at = per_image_at(a.images, image, block);
  const int64_t middle = int64_t{a.images.height / 2} * a.images.width + a.images.width / 2;
  const Floats centre =
      dy != nullptr ? load(a.mean + at) : load(x + vector_at(a.images, image, block, middle));
  Sums sums{};
  for_each_run(a.images, plane_of(a.images, image, block),
               [&](int64_t first, int64_t end, int64_t) {
                 Floats sum{};
                 Floats products{};
                 for (int64_t i = first; i < end; i += kLanes) {
                   prefetch_after(x + i);
                   const Floats difference = load(x + i) - centre;
                   const Floats term = dy != nullptr ? load(dy + i) : difference;
                   sum += term;
                   products += term * difference;
                 }
                 sums.add(sum, products);
               });
  const auto pixels = static_cast<double>(a.images.pixels());
  for (int lane = 0; lane < kLanes; ++lane) {
    const double offset = sums.first[lane] / pixels;
    const double variance = std::max(sums.second[lane] / pixels - offset * offset, 0.0);
    a.first_sum[at + lane] =
        static_cast<float>(dy != nullptr ? sums.first[lane] : centre[lane] + offset);
    a.second_sum[at + lane] = static_cast<float>(dy != nullptr ? sums.second[lane] : variance);
  }
}

template <class T>
void write_plane(const GroupNorm<Images> a, int64_t image, int64_t block) {
  const T* x = static_cast<const T*>(a.x);
  const T* dy = static_cast<const T*>(a.dy);
  const int64_t at = per_image_at(a.images, image, block);
  const Scaling scaling{load(a.mean + at), load(a.tilt + at), load(a.shift + at)};
  const Floats factor = load(a.scale + at) * load_or(a.gamma, block * kLanes, 1);
  const int64_t first = vector_at(a.images, image, block, 0);
  for (int64_t i = first; i < first + a.images.pixels() * kLanes; i += kLanes) {
    prefetch_after(x + i);
    const Floats value = scaling.apply(load(x + i));
    store(static_cast<T*>(a.result) + i, dy != nullptr ? value + factor * load(dy + i) : value);
  }
}

template <class T>
void group_norm(const GroupNorm<Images>& a) {
  for_each_plane(a.images, [&](int64_t image, int64_t block) { sum_plane<T>(a, image, block); });
#pragma omp parallel for schedule(static) collapse(2)
  for (int64_t image = 0; image < a.images.count; ++image) {
    for (int group = 0; group < a.groups; ++group) {
      finish_group(a, image, group);
    }
  }
  for (int channel = 0; a.dgamma != nullptr && channel < a.padded_channels; ++channel) {
    finish_channel(a, channel);
  }
  if (a.result != nullptr) {
    for_each_plane(a.images,
                   [&](int64_t image, int64_t block) { write_plane<T>(a, image, block); });
  }
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
