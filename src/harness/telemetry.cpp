#include "harness/telemetry.h"

#include "harness/gpu_under_load.h"
#include "nvidia/gpu_sampler.h"

namespace cnnbench {

TelemetryRecorder::TelemetryRecorder(const nvidia::Gpu* gpu) : gpu_(gpu) {
  if (gpu != nullptr && gpu->nvml) {
    sampler_ = std::make_unique<nvidia::GpuSampler>(gpu->nvml->index);
  }
}

TelemetryRecorder::~TelemetryRecorder() = default;

void TelemetryRecorder::finish(record::Record& record) {
  if (const std::string spill = gpu_ != nullptr ? spill_concern(*gpu_) : ""; !spill.empty()) {
    record.notes.push_back(spill + ".");
  }
  if (gpu_ == nullptr || !gpu_->nvml) {
    return;
  }
  const nvidia::ManagedGpu& before = *gpu_->nvml;
  const std::vector<nvidia::GpuReading> readings = sampler_->finish();
  for (const nvidia::GpuReading& reading : readings) {
    record.telemetry.push_back({reading.seconds, reading.sm_clock_mhz, reading.memory_clock_mhz,
                                reading.temperature_c, reading.power_watts,
                                throttle_reasons(reading)});
  }
  const auto warn = [&](const std::string& state, const std::string& concern) {
    if (!concern.empty()) {
      record.notes.push_back("This figure was taken on a " + state + " GPU: " + concern + ".");
    }
  };
  const GpuUnderLoad load{before, readings};
  for (const std::string& concern :
       {load.heat_concern(), load.power_concern(), load.clock_concern(), licence_concern(before)}) {
    warn("throttled", concern);
  }
  warn("shared", load.neighbour_concern());
  if (before.is_mig || before.virtualization == nvidia::Virtualization::kVirtualGpu) {
    warn("shared", before.is_mig ? "it is a MIG instance, and only a part of the card"
                                 : "it is a vGPU, whose card may also serve other VMs");
  }
}

}  // namespace cnnbench
