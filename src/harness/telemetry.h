#pragma once

#include <memory>

#include "record/record.h"

namespace cnnbench {

namespace system {
struct Gpu;
class GpuSampler;
}  // namespace system

// Samples a GPU from construction on. It does nothing for a null `gpu`, or without NVML.
class TelemetryRecorder {
 public:
  explicit TelemetryRecorder(const system::Gpu* gpu);
  TelemetryRecorder(const TelemetryRecorder&) = delete;
  TelemetryRecorder& operator=(const TelemetryRecorder&) = delete;
  ~TelemetryRecorder();

  // Adds the readings, and a note for each reason to doubt the figure.
  void finish(record::Record& record);

 private:
  const system::Gpu* gpu_;
  std::unique_ptr<system::GpuSampler> sampler_;
};

}  // namespace cnnbench
