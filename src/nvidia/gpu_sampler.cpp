#include "nvidia/gpu_sampler.h"

#include "os/stopwatch.h"

namespace cnnbench::nvidia {
namespace {

constexpr std::chrono::milliseconds kFirstInterval(200);
constexpr size_t kMaxReadings = 2048;

std::vector<GpuReading> sample_until(const std::future<void>& stop, int nvml_index,
                                     Stopwatch stopwatch) {
  std::vector<GpuReading> readings;
  std::chrono::milliseconds interval = kFirstInterval;
  do {
    if (std::optional<GpuReading> reading = read_sensors(nvml_index)) {
      reading->seconds = stopwatch.seconds();
      readings.push_back(*reading);
    }
    if (readings.size() == kMaxReadings) {
      for (size_t i = 0; i < kMaxReadings / 2; ++i) {
        readings[i] = readings[2 * i + 1];
      }
      readings.resize(kMaxReadings / 2);
      interval *= 2;
    }
  } while (stop.wait_for(interval) == std::future_status::timeout);
  return readings;
}

}  // namespace

GpuSampler::GpuSampler(int nvml_index) {
  readings_ =
      std::async(std::launch::async, sample_until, stop_.get_future(), nvml_index, Stopwatch());
}

std::vector<GpuReading> GpuSampler::finish() {
  stop_.set_value();
  return readings_.get();
}

}  // namespace cnnbench::nvidia
