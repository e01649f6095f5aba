#pragma once

#include <future>

#include "system/nvml.h"

namespace cnnbench::system {

// Reads a card's sensors on a thread of its own, so that a slow answer never delays a step. A long
// run is read ever less often, and keeps at most a few thousand readings.
class GpuSampler {
 public:
  explicit GpuSampler(int nvml_index);

  // Those since construction, of which there is at least one if the card answers. Call it once.
  std::vector<GpuReading> finish();

 private:
  std::future<std::vector<GpuReading>> readings_;
  // Destroyed first, which also ends the thread.
  std::promise<void> stop_;
};

}  // namespace cnnbench::system
