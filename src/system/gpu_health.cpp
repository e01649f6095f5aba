#include "system/gpu_health.h"

#include <fmt/format.h>

#include <algorithm>

#include "system/nvidia_api.h"
#include "text/words.h"

namespace cnnbench::system {
namespace {

constexpr uint64_t kThermal = nvml::kSoftwareThermal | nvml::kHardwareThermal;

// No real card has calibrated these, so none of them does more than warn.
constexpr double kNotableShare = 0.1;  // of the readings
constexpr double kLowSmClock = 0.5;    // of the highest
constexpr double kLowMemoryClock = 0.7;
constexpr double kBusyPercent = 20;
constexpr uint64_t kContextBytes = uint64_t{64} << 20;
constexpr uint64_t kDesktopBytes = uint64_t{2} << 30;
constexpr int kWideEnough = 8;  // cloud VMs and second slots have x8 by design

// Operations of one SM in one clock, on 16-bit values. GeForce cards have half of it with fp32
// sums, and the GTX 16 series has no tensor cores.
double tensor_flops_a_clock(const DriverGpu& gpu) {
  const int capability = gpu.compute_capability;
  if (capability < 70 || gpu.name.find("GTX") != std::string::npos) {
    return 0;
  }
  if (capability == 80 || capability / 10 == 9 || capability / 10 == 10) {
    return capability == 80 ? 2048 : (capability < 100 ? 4096 : 8192);
  }
  return gpu.name.find("GeForce") != std::string::npos ? 512 : 1024;
}

double share_with(const std::vector<GpuReading>& readings, uint64_t reasons, uint64_t without = 0) {
  const auto count = std::ranges::count_if(readings, [&](const GpuReading& reading) {
    const uint64_t bits = reading.clock_reasons.value_or(0);
    return (bits & reasons) != 0 && (bits & without) == 0;
  });
  return static_cast<double>(count) / std::max<size_t>(readings.size(), 1);
}

std::vector<double> sorted_values(const std::vector<GpuReading>& readings,
                                  std::optional<double> GpuReading::*sensor) {
  std::vector<double> values;
  for (const GpuReading& reading : readings) {
    if (const std::optional<double> value = reading.*sensor) {
      values.push_back(*value);
    }
  }
  std::ranges::sort(values);
  return values;
}

bool has_lowered_limit(const ManagedGpu& gpu) {
  return gpu.power_limit_watts && gpu.default_power_limit_watts &&
         *gpu.power_limit_watts < 0.98 * *gpu.default_power_limit_watts;
}

// The figure lags, so with no memory in use it is that of a run which has just ended.
bool is_busy(const ManagedGpu& gpu) {
  return !gpu.reading.process_ids.empty() ||
         (gpu.busy_percent.value_or(0) >= kBusyPercent && gpu.used_bytes >= kContextBytes);
}

// Our own process is one, under a number that a container does not know.
bool was_joined(const ManagedGpu& before, const std::vector<GpuReading>& readings) {
  return std::ranges::any_of(readings, [&](const GpuReading& reading) {
    return reading.process_ids.size() > before.reading.process_ids.size() + 1;
  });
}

}  // namespace

PeakRates peak_rates(const DriverGpu& gpu) {
  const int capability = gpu.compute_capability;
  if (capability < 50) {
    return {};
  }
  const int lanes = capability == 60 || capability / 10 == 7 || capability == 80 ? 64 : 128;
  const double clocks = 1e3 * gpu.clock_khz * gpu.multiprocessors;
  const double tensor = clocks * tensor_flops_a_clock(gpu);
  return {2 * lanes * clocks, capability >= 80 ? tensor / 2 : 0, tensor,
          2e3 * gpu.memory_clock_khz * gpu.memory_bus_bits / 8};
}

double link_bytes_per_sec(PcieLink link) {
  constexpr std::array kALane = {0.0, 0.25e9, 0.5e9, 0.985e9, 1.969e9, 3.938e9, 7.563e9};
  return link.width * kALane[std::clamp<int>(link.generation, 0, kALane.size() - 1)];
}

std::string link_text(PcieLink link) {
  return fmt::format("gen {} x{}", link.generation, link.width);
}

std::optional<double> GpuUnderLoad::median(std::optional<double> GpuReading::*sensor) const {
  const std::vector<double> values = sorted_values(readings, sensor);
  return values.empty() ? std::nullopt : std::optional(values[values.size() / 2]);
}

std::optional<double> GpuUnderLoad::highest(std::optional<double> GpuReading::*sensor) const {
  const std::vector<double> values = sorted_values(readings, sensor);
  return values.empty() ? std::nullopt : std::optional(values.back());
}

bool GpuUnderLoad::gives_reasons() const {
  return std::ranges::any_of(
      readings, [](const GpuReading& reading) { return reading.clock_reasons.has_value(); });
}

PcieLink GpuUnderLoad::link() const {
  PcieLink best;
  for (const GpuReading& reading : readings) {
    best = link_bytes_per_sec(reading.link) > link_bytes_per_sec(best) ? reading.link : best;
  }
  return best;
}

bool GpuUnderLoad::is_at_ordinary_power_cap() const {
  return share_with(readings, nvml::kPowerCap) >= 0.5 && !has_lowered_limit(before);
}

// A process that only holds memory takes no time from us, so it excuses no low speed.
bool GpuUnderLoad::is_shared() const {
  return before.is_mig || before.virtualization == Virtualization::kVirtualGpu ||
         (is_busy(before) && before.busy_percent.value_or(100) >= kBusyPercent) ||
         was_joined(before, readings);
}

std::string GpuUnderLoad::heat_concern() const {
  const double share = share_with(readings, kThermal);
  if (share < kNotableShare && share_with(readings, nvml::kHardwareThermal) == 0) {
    return "";
  }
  const std::optional<double> hottest = highest(&GpuReading::temperature_c);
  return fmt::format(
      "heat slowed the card in {:.3g}% of the readings{}: check fans and airflow; a server card "
      "has no fan of its own",
      100 * share, hottest ? fmt::format(", at up to {:.0f} C", *hottest) : "");
}

std::string GpuUnderLoad::power_concern() const {
  if (const double share = share_with(readings, nvml::kPowerBrake); share > 0) {
    return fmt::format(
        "the system applied the power brake in {:.3g}% of the readings: check the power supply, "
        "the cables, and that the server's firmware knows this card",
        100 * share);
  }
  // This bit is also set for a moment whenever the clocks change.
  if (const double share = share_with(readings, nvml::kHardwareSlowdown, kThermal);
      share >= kNotableShare) {
    return fmt::format(
        "the hardware slowed itself in {:.3g}% of the readings: check the power supply and cooling",
        100 * share);
  }
  if (!has_lowered_limit(before) || share_with(readings, nvml::kPowerCap) < kNotableShare) {
    return "";
  }
  return fmt::format(
      "a power limit of {0:.0f} W held the card back, and its default is {1:.0f} W: 'sudo "
      "nvidia-smi -i {2} -pl {1:.0f}' restores it",
      before.power_limit_watts.value_or(0), before.default_power_limit_watts.value_or(0),
      before.index);
}

std::string GpuUnderLoad::clock_concern() const {
  const auto concern = [&](const char* name, auto sensor, std::optional<double> most, double low) {
    const std::optional<double> usual = median(sensor);
    if (!usual || !most || *usual >= low * *most) {
      return std::string();
    }
    return fmt::format(
        "the {} clock stayed at {:.0f} of {:.0f} MHz: unless heat or power is the cause, undo "
        "clock settings with 'nvidia-smi -rgc' and '-rac', or ask the VM's operator",
        name, *usual, *most);
  };
  const std::string memory = concern("memory", &GpuReading::memory_clock_mhz,
                                     before.most_memory_clock_mhz, kLowMemoryClock);
  return !memory.empty() || is_at_ordinary_power_cap()
             ? memory
             : concern("SM", &GpuReading::sm_clock_mhz, before.most_sm_clock_mhz, kLowSmClock);
}

std::string GpuUnderLoad::link_concern() const {
  const PcieLink now = link();
  const PcieLink best = before.best_link;
  if (now.width == 0 || (now.width >= std::min(best.width, kWideEnough) &&
                         now.generation >= std::min(best.generation, 3))) {
    return "";
  }
  return fmt::format(
      "{} under load, where {} is possible: check the slot and any riser. It slows real data, "
      "and not synthetic images/sec",
      link_text(now), link_text(best));
}

std::string GpuUnderLoad::neighbour_concern() const {
  // NVML's figures are those of the whole card, whose other instances cannot slow this one.
  if (before.is_mig) {
    return "";
  }
  if (const std::string users = other_users(before); !users.empty()) {
    return "the card was in use before the run, by " + users;
  }
  return was_joined(before, readings) ? "another process began to use the card during the run" : "";
}

std::string licence_concern(const ManagedGpu& gpu) {
  return gpu.licence != Licence::kMissing
             ? ""
             : "this vGPU has no licence, so it slows sharply about 20 minutes after boot, however "
               "fast it is now: check nvidia-gridd and its token";
}

std::string other_users(const ManagedGpu& gpu) {
  if (!is_busy(gpu) && gpu.used_bytes < kDesktopBytes) {
    return "";
  }
  const std::vector<unsigned>& ids = gpu.reading.process_ids;
  return fmt::format(
      "{}, with {}{}",
      ids.empty() ? "a desktop or a process that is not visible from here"
                  : fmt::format("PID {}", fmt::join(ids, ", ")),
      binary_size(gpu.used_bytes),
      gpu.busy_percent ? fmt::format(" and {:.0f}% of its time", *gpu.busy_percent) : "");
}

std::string refusal_concern(const ManagedGpu& gpu) {
  const std::string users = other_users(gpu);
  if (gpu.compute_mode == ComputeMode::kExclusive) {
    return fmt::format(
        "the card is in exclusive mode and busy with {}: wait for that, or take another with "
        "--device=gpu:N",
        users.empty() ? "another process" : users);
  }
  if (gpu.licence == Licence::kMissing || users.empty()) {
    return licence_concern(gpu);
  }
  return fmt::format("only {} is free, as the card is in use by {}", binary_size(gpu.free_bytes),
                     users);
}

std::vector<std::string> throttle_reasons(const GpuReading& reading) {
  std::vector<std::string> names;
  for (const auto& [bits, name] : {std::pair{nvml::kPowerCap, "power cap"},
                                   {kThermal, "heat"},
                                   {nvml::kPowerBrake, "power brake"},
                                   {nvml::kHardwareSlowdown, "hardware slowdown"}}) {
    if ((reading.clock_reasons.value_or(0) & bits) != 0) {
      names.emplace_back(name);
    }
  }
  return names;
}

}  // namespace cnnbench::system
