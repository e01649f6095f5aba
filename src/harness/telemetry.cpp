#include "harness/telemetry.h"

#include <algorithm>

#include "nvidia/gpu_sampler.h"
#include "nvidia/gpu_under_load.h"

namespace cnnbench {

namespace {

// The first reading is taken before the first timed step, so it counts only if it is the only one.
std::optional<double> mean_watts(const std::vector<nvidia::GpuReading>& readings) {
  double sum = 0;
  int count = 0;
  for (size_t i = readings.size() > 1 ? 1 : 0; i < readings.size(); ++i) {
    sum += readings[i].power_watts.value_or(0);
    count += readings[i].power_watts ? 1 : 0;
  }
  return sum > 0 ? std::optional(sum / count) : std::nullopt;
}

}  // namespace

TelemetryRecorder::TelemetryRecorder(const nvidia::Gpu* gpu) : gpu_(gpu) {
  if (gpu != nullptr && gpu->nvml) {
    sampler_ = std::make_unique<nvidia::GpuSampler>(gpu->nvml->index);
  }
}

TelemetryRecorder::~TelemetryRecorder() = default;

std::vector<nvidia::GpuReading> TelemetryRecorder::finish(record::Record& record,
                                                          size_t pinned_bytes) {
  record.spilled_bytes = gpu_ != nullptr ? spilled_bytes(*gpu_, pinned_bytes) : 0;
  if (record.spilled_bytes > 0) {
    record.notes.push_back(nvidia::spill_concern(record.spilled_bytes) + ".");
  }
  if (gpu_ == nullptr || !gpu_->nvml) {
    return {};
  }
  const nvidia::ManagedGpu& before = *gpu_->nvml;
  std::vector<nvidia::GpuReading> readings = sampler_->finish();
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
  record.temperature_c = load.highest(&nvidia::GpuReading::temperature_c);
  // The sensor measures the whole card, of which a MIG instance uses a part.
  record.watts = before.is_mig ? std::nullopt : mean_watts(readings);
  for (const std::string& concern :
       {load.heat_concern(), load.power_concern(), load.clock_concern(), licence_concern(before)}) {
    warn("throttled", concern);
  }
  warn("shared", load.neighbour_concern());
  if (before.is_mig || before.virtualization == nvidia::Virtualization::kVirtualGpu) {
    warn("shared", before.is_mig ? "it is a MIG instance, and only a part of the card"
                                 : "it is a vGPU, whose card may also serve other VMs");
  }
  return readings;
}

void add_efficiency(const nvidia::Gpu* gpu, record::Record& record) {
  if (gpu == nullptr || !gpu->cuda || !(record.images_per_sec > 0)) {
    return;
  }
  if (record.watts) {
    record.images_per_joule = record.images_per_sec / *record.watts;
  }
  const double peak = peak_rates(*gpu->cuda).flops_per_sec(record.config.precision);
  const bool are_alike = std::ranges::all_of(record.replicas, [&](const record::Replica& replica) {
    return replica.device.name == record.device.name;
  });
  if (peak > 0 && are_alike) {
    record.peak_share = record.images_per_sec * record.step_flops / record.config.batch_size /
                        (peak * record.config.device_count());
  }
}

}  // namespace cnnbench
