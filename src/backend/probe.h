#pragma once

#include <memory>
#include <span>

#include "error/error.h"
#include "kernels/pattern.h"

namespace cnnbench {

class ProcessGroup;

// A run of 32-bit words of the device's memory.
class MemoryBlock {
 public:
  virtual ~MemoryBlock() = default;

  virtual void write(kernels::Pattern pattern) = 0;
  virtual uint64_t wrong_words(kernels::Pattern pattern) = 0;
};

enum class Route { kWithinDevice, kFromHost, kToHost };

struct AllReduceTest {
  std::string library;
  uint64_t wrong_values = 0;
  double seconds = 0;  // the time of one all-reduce
};

// A probe runs those tests of a device that a plan cannot express.
class Probe {
 public:
  virtual ~Probe() = default;

  // Computes y = exp(x) `repeats` times, and returns the total seconds.
  virtual double exponentiate(std::span<const float> x, std::span<float> y, int repeats) = 0;

  // The seconds of the quickest of `repeats` copies. The host's side is pinned.
  virtual double copy_seconds(Route route, size_t bytes, int repeats) = 0;

  // Fails with Status::kOutOfMemory. The probe must outlive the result.
  virtual std::unique_ptr<MemoryBlock> claim(uint32_t words) = 0;

  // Sums `count` fp32 values over the GPUs of the process group: once to check the sums, then
  // `repeats` times to time them. `gpu_index` is this GPU's index on its machine. All ranks call
  // this together.
  virtual AllReduceTest all_reduce(ProcessGroup& /*process_group*/, int /*gpu_index*/,
                                   size_t /*count*/, int /*repeats*/) {
    throw Unsupported(Status::kDevice, "this device has no all-reduce");
  }
};

}  // namespace cnnbench
