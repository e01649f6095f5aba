#pragma once

#include "kernels/cpu/slices.h"

namespace cnnbench::kernels::cpu {
namespace {

// This row holds one value per channel of a pixel. It has zeros on both sides, so that a window
// needs no bounds check.
class ChannelRow {
 public:
  ChannelRow(const Images& images, int radius)
      : radius_(radius), values_(block_count(images) * kLanes + int64_t{2} * radius) {}

  float* at(int64_t block) { return values_.data() + radius_ + block * kLanes; }

  Floats window_sum(int64_t block) {
    Floats sum{};
    for (int offset = -radius_; offset <= radius_; ++offset) {
      sum += load(at(block) + offset);
    }
    return sum;
  }

 private:
  int radius_;
  std::vector<float> values_;
};

inline Floats inverse_power(Floats base, float exponent) {
  if (exponent == 0.75F) {
    const Floats root = inverse_root(base);
    return root * root * inverse_root(root);
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    base[lane] = std::pow(base[lane], -exponent);
  }
  return base;
}

template <class T>
void lrn(const Lrn& a) {
  const int64_t blocks = block_count(a.images);
  const T* x = static_cast<const T*>(a.x);
  T* result = static_cast<T*>(a.result);
#pragma omp parallel
  {
    ChannelRow squares(a.images, a.rule.radius);
    ChannelRow direct(a.images, 0);
    ChannelRow through_sums(a.images, a.rule.radius);
#pragma omp for schedule(static)
    for (int64_t row = 0; row < a.images.count * a.images.pixels(); ++row) {
      const int64_t first =
          vector_at(a.images, row / a.images.pixels(), 0, row % a.images.pixels());
      const auto at = [&](int64_t block) { return first + block * a.images.pixels() * kLanes; };
      for (int64_t block = 0; block < blocks; ++block) {
        store(squares.at(block), load(x + at(block)) * load(x + at(block)));
      }
      for (int64_t block = 0; block < blocks; ++block) {
        const Floats base = a.rule.bias + a.rule.alpha * squares.window_sum(block);
        const Floats factor = inverse_power(base, a.rule.beta);
        if (a.dy == nullptr) {
          store(result + at(block), load(x + at(block)) * factor);
          continue;
        }
        const Floats scaled = load(static_cast<const T*>(a.dy) + at(block)) * factor;
        store(direct.at(block), scaled);
        store(through_sums.at(block), scaled * load(x + at(block)) / base);
      }
      for (int64_t block = 0; block < blocks && a.dy != nullptr; ++block) {
        const Floats pull = 2 * a.rule.alpha * a.rule.beta * through_sums.window_sum(block);
        store(result + at(block), load(direct.at(block)) - pull * load(x + at(block)));
      }
    }
  }
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
