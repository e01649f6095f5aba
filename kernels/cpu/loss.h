#pragma once

#include "kernels/cpu/lanes.h"

namespace cnnbench::kernels::cpu {
namespace {

struct Score {
  double loss;
  int rank;  // the label's rank among the logits, with ties in class order
};

template <class T>
Score score_image(const Loss& a, int64_t image) {
  const int64_t first = vector_at(a.images, image, 0, 0);
  const T* logits = static_cast<const T*>(a.logits) + first;
  const bool has_label = a.labels[image] >= 0;
  const int label = has_label ? a.labels[image] : 0;
  const float own = load(logits + label / kLanes * kLanes)[label % kLanes];
  float largest = own;
  int rank = 0;
  for (int c = 0; c < a.images.channels; c += kLanes) {
    const Floats values = load(logits + c);
    for (int lane = 0; lane < std::min(kLanes, a.images.channels - c); ++lane) {
      largest = std::max<float>(largest, values[lane]);
      rank += values[lane] > own || (values[lane] == own && c + lane < label) ? 1 : 0;
    }
  }
  const auto weights = [&](int c) {
    return real_lanes(a.images, c / kLanes) ? exponential(load(logits + c) - largest) : Floats{};
  };
  Floats sums{};
  for (int c = 0; c < a.images.channels; c += kLanes) {
    sums += weights(c);
  }
  const float sum = sum_of(sums);
  for (int c = 0; c < a.images.channels && a.dlogits != nullptr; c += kLanes) {
    const Floats target = lane_numbers() + c == label ? splat(1) : Floats{};
    store(static_cast<T*>(a.dlogits) + first + c,
          has_label ? (weights(c) / sum - target) / static_cast<float>(a.images.count) : Floats{});
  }
  return has_label ? Score{std::log(double{sum}) + largest - own, rank} : Score{0, 5};
}

template <class T>
void loss(const Loss& a) {
  double total = 0;
  int64_t top_1 = 0;
  int64_t top_5 = 0;
#pragma omp parallel for schedule(static) reduction(+ : total, top_1, top_5)
  for (int64_t image = 0; image < a.images.count; ++image) {
    const Score score = score_image<T>(a, image);
    total += score.loss;
    top_1 += score.rank < 1 ? 1 : 0;
    top_5 += score.rank < 5 ? 1 : 0;
  }
  const auto images = static_cast<double>(a.images.count);
  a.loss[0] = static_cast<float>(total / images + (a.earlier != nullptr ? *a.earlier : 0));
  if (a.accuracy != nullptr) {
    a.accuracy[0] = static_cast<float>(top_1 / images);
    a.accuracy[1] = static_cast<float>(top_5 / images);
  }
}

// A run is short enough to be summed in fp32.
template <class T>
void squared_error(const SquaredError& a) {
  constexpr int64_t kRun = int64_t{512} * kLanes;
  const auto values = static_cast<double>(a.images.count * a.images.pixels() * a.images.channels);
  const auto scale = static_cast<float>(2 / values);
  const int64_t size = vector_at(a.images, a.images.count, 0, 0);
  const T* y = static_cast<const T*>(a.y);
  const T* target = static_cast<const T*>(a.target);
  T* dy = static_cast<T*>(a.dy);
  double total = 0;
#pragma omp parallel for schedule(static) reduction(+ : total) firstprivate(y, target, dy)
  for (int64_t first = 0; first < size; first += kRun) {
    Floats squares{};
    for (int64_t i = first, end = std::min(first + kRun, size); i < end; i += kLanes) {
      prefetch_after(y + i);
      prefetch_after(target + i);
      const Floats error = load(y + i) - load(target + i);
      squares += error * error;
      if (dy != nullptr) {
        store(dy + i, error * scale);
      }
    }
    total += sum_of(squares);
  }
  a.loss[0] = static_cast<float>(total / values + (a.earlier != nullptr ? *a.earlier : 0));
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
