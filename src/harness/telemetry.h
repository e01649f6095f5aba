#pragma once

#include <memory>

#include "nvidia/nvml.h"
#include "record/record.h"

namespace cnnbench {

namespace nvidia {
struct Gpu;
class GpuSampler;
}  // namespace nvidia

// Samples a GPU from construction on. It does nothing for a null `gpu`, or without NVML.
class TelemetryRecorder {
 public:
  explicit TelemetryRecorder(const nvidia::Gpu* gpu);
  TelemetryRecorder(const TelemetryRecorder&) = delete;
  TelemetryRecorder& operator=(const TelemetryRecorder&) = delete;
  ~TelemetryRecorder();

  // Adds the sensor readings to the record, and a note for each reason to doubt the measured speed.
  // The run keeps `pinned_bytes` of batches in the host's memory.
  std::vector<nvidia::GpuReading> finish(record::Record& record, size_t pinned_bytes);

 private:
  const nvidia::Gpu* gpu_;
  std::unique_ptr<nvidia::GpuSampler> sampler_;
};

// Adds the images per joule and the share of the peak, once the record has its final speed.
void add_efficiency(const nvidia::Gpu* gpu, record::Record& record);

}  // namespace cnnbench
