#pragma once

#include <cstdint>

#include "kernels/portable.h"

namespace cnnbench::kernels {

// What a memory test writes. No two words of a block are alike, so a write that lands at the wrong
// address shows. A pattern and its inverse put both values into every bit.
struct Pattern {
  uint32_t key;
  bool inverted;

  CNNBENCH_PORTABLE uint32_t word(uint32_t index) const {
    const uint32_t bits = (index + key) * 0x9E3779B1U;
    return bits ^ (bits >> 15) ^ (inverted ? ~0U : 0U);
  }
};

}  // namespace cnnbench::kernels
