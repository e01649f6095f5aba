#pragma once

#include <cstdint>

#include "kernels/portable.h"

namespace cnnbench::kernels {

// A memory test writes this pattern. No two words of a block are equal, so a write to the wrong
// address is detected. A pattern and its inverse together set every bit to both 0 and 1.
struct Pattern {
  uint32_t key;
  bool inverted;

  CNNBENCH_PORTABLE uint32_t word(uint32_t index) const {
    const uint32_t bits = (index + key) * 0x9E3779B1U;
    return bits ^ (bits >> 15) ^ (inverted ? ~0U : 0U);
  }
};

}  // namespace cnnbench::kernels
