#pragma once

#include <cstdint>

#include "kernels/portable.h"

// These random numbers are counter-based: any element can be drawn on its own, with the same result
// on every back end.
namespace cnnbench::kernels {

// SplitMix64's output function.
CNNBENCH_PORTABLE uint64_t random_bits(uint64_t key, uint64_t counter) {
  uint64_t bits = key + (counter + 1) * 0x9E3779B97F4A7C15ULL;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL;
  return bits ^ (bits >> 31);
}

// Returns a number in (0, 1) that is exactly the same in every precision.
CNNBENCH_PORTABLE float random_unit(uint64_t key, uint64_t counter) {
  return (static_cast<float>(static_cast<int32_t>(random_bits(key, counter) >> 41)) + 0.5F) *
         0x1p-23F;
}

// `element` counts in logical N, H, W, C order.
CNNBENCH_PORTABLE bool dropout_keeps(uint64_t key, uint64_t step, uint64_t element, float rate) {
  return random_unit(random_bits(key, step), element) >= rate;
}

}  // namespace cnnbench::kernels
