#pragma once

#include <future>

#include "nvidia/nvml.h"

namespace cnnbench::nvidia {

// Reads a card's sensors on a thread of its own, so that a slow answer never delays a step. A long
// run is read ever less often, and keeps at most a few thousand readings.
class GpuSampler {
 public:
  explicit GpuSampler(int nvml_index);

  // Returns the readings since construction: at least one, if the card answers. Call it only once.
  std::vector<GpuReading> finish();

 private:
  std::future<std::vector<GpuReading>> readings_;
  // This member is destroyed first, which also ends the thread.
  std::promise<void> stop_;
};

}  // namespace cnnbench::nvidia
