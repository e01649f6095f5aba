#pragma once

#include <cmath>

#include "kernels/portable.h"

namespace cnnbench::kernels {

// This is MurmurHash3's finaliser. Old cards are slow at the 64-bit multiplications of
// kernels/random.h.
CNNBENCH_PORTABLE uint32_t scramble(uint32_t bits) {
  bits = (bits ^ (bits >> 16)) * 0x85EBCA6BU;
  bits = (bits ^ (bits >> 13)) * 0xC2B2AE35U;
  return bits ^ (bits >> 16);
}

// The random data on which engines are timed. The host and the GPU compute the same bits, so the
// reference can check an engine without a copy of its inputs.
class UniformValues {
 public:
  UniformValues(uint32_t seed, float mean, float deviation)
      : offset_(scramble(seed)), range_(deviation * std::sqrt(12.0F)), min_(mean - range_ / 2) {}

  CNNBENCH_PORTABLE float operator[](uint32_t index) const {
    return fmaf(range_, static_cast<float>(scramble(index + offset_)) * 0x1p-32F, min_);
  }

 private:
  uint32_t offset_;
  float range_, min_;
};

}  // namespace cnnbench::kernels
