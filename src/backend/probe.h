#pragma once

#include <memory>
#include <span>

#include "kernels/pattern.h"

namespace cnnbench {

// A run of 32-bit words of the device's memory.
class MemoryBlock {
 public:
  virtual ~MemoryBlock() = default;

  virtual void write(kernels::Pattern pattern) = 0;
  virtual uint64_t wrong_words(kernels::Pattern pattern) = 0;
};

enum class Route { kWithinDevice, kFromHost, kToHost };

// The tests of a device that a plan cannot express.
class Probe {
 public:
  virtual ~Probe() = default;

  // Computes y = exp(x) `repeats` times over, and returns the seconds of all.
  virtual double exponentiate(std::span<const float> x, std::span<float> y, int repeats) = 0;

  // The seconds of the quickest of `repeats` copies. The host's side is pinned.
  virtual double copy_seconds(Route route, size_t bytes, int repeats) = 0;

  // Fails with Status::kOutOfMemory. The probe must outlive the result.
  virtual std::unique_ptr<MemoryBlock> claim(uint32_t words) = 0;
};

}  // namespace cnnbench
