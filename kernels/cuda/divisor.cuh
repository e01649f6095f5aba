#pragma once

#include "kernels/cuda/launch.cuh"

namespace cnnbench::kernels::cuda {

// A GPU has no instruction for integer division. This class divides by a multiplication and a shift
// (Granlund and Montgomery), for numbers below 2^31.
class Divisor {
 public:
  explicit Divisor(unsigned divisor) : divisor_(divisor) {
    while ((uint64_t{1} << shift_) < divisor) {
      ++shift_;
    }
    multiplier_ = static_cast<unsigned>((((uint64_t{1} << shift_) - divisor) << 32) / divisor + 1);
  }

  CNNBENCH_PORTABLE unsigned divisor() const { return divisor_; }

  // Leaves the quotient in `number` and returns the remainder.
  CNNBENCH_DEVICE unsigned divide(unsigned& number) const {
    const auto high = static_cast<unsigned>((uint64_t{number} * multiplier_) >> 32);
    const unsigned quotient = (high + number) >> shift_;
    const unsigned remainder = number - quotient * divisor_;
    number = quotient;
    return remainder;
  }

 private:
  unsigned divisor_;
  unsigned multiplier_;
  unsigned shift_ = 0;
};

}  // namespace cnnbench::kernels::cuda
