#include "nvidia/gpu_under_load.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "nvidia/nvidia_api.h"
#include "os/system.h"

namespace cnnbench {
namespace {

// These thresholds were not calibrated on real cards, so none of them fails a card by itself.
constexpr double kNotableShare = 0.1;  // a fraction of the readings
constexpr double kLowSmClock = 0.5;    // a fraction of the maximum clock
constexpr double kLowMemoryClock = 0.7;
constexpr double kNearPowerLimit = 0.8;
// A card passes its limit only for moments, so a steady reading this far above it is false.
constexpr double kImpossiblePower = 1.5;
// A card that slows itself for heat while its core is this cool has a bad sensor, or hot memory.
constexpr double kCoolCelsius = 55;
constexpr int kWideEnough = 8;  // PCIe lanes; cloud VMs and second slots have x8 by design

double share_with(const std::vector<nvidia::GpuReading>& readings, uint64_t reasons,
                  uint64_t without = 0) {
  const auto count = std::ranges::count_if(readings, [&](const nvidia::GpuReading& reading) {
    const uint64_t bits = reading.clock_reasons.value_or(0);
    return (bits & reasons) != 0 && (bits & without) == 0;
  });
  return static_cast<double>(count) / std::max<size_t>(readings.size(), 1);
}

std::vector<double> sorted_values(const std::vector<nvidia::GpuReading>& readings,
                                  std::optional<double> nvidia::GpuReading::*sensor) {
  std::vector<double> values;
  for (const nvidia::GpuReading& reading : readings) {
    if (const std::optional<double> value = reading.*sensor) {
      values.push_back(*value);
    }
  }
  std::ranges::sort(values);
  return values;
}

bool has_lowered_limit(const nvidia::ManagedGpu& gpu) {
  return gpu.power_limit_watts && gpu.default_power_limit_watts &&
         *gpu.power_limit_watts < 0.98 * *gpu.default_power_limit_watts;
}

// Returns the median draw in the readings that have the power cap's bit.
std::optional<double> capped_watts(const GpuUnderLoad& load) {
  std::vector<nvidia::GpuReading> capped = load.readings;
  std::erase_if(capped, [](const nvidia::GpuReading& reading) {
    return (reading.clock_reasons.value_or(0) & nvidia::nvml::kPowerCap) == 0;
  });
  return GpuUnderLoad{load.before, capped}.median(&nvidia::GpuReading::power_watts);
}

bool has_false_power_reading(const GpuUnderLoad& load) {
  return share_with(load.readings, nvidia::nvml::kPowerCap) >= 0.5 &&
         capped_watts(load).value_or(0) >
             kImpossiblePower * load.before.power_limit_watts.value_or(INFINITY);
}

bool is_slow(const GpuUnderLoad& load) {
  return load.median(&nvidia::GpuReading::sm_clock_mhz).value_or(INFINITY) <
         kLowSmClock * load.before.max_sm_clock_mhz.value_or(0);
}

// Whether another process began to use the card. Processes are counted instead of identified,
// because in a container NVML reports our own process under a different PID.
bool was_joined(const nvidia::ManagedGpu& before, const std::vector<nvidia::GpuReading>& readings) {
  return std::ranges::any_of(readings, [&](const nvidia::GpuReading& reading) {
    return reading.process_ids.size() > before.reading.process_ids.size() + 1;
  });
}

}  // namespace

bool is_narrow(nvidia::PcieLink link, nvidia::PcieLink best) {
  return link.width > 0 && (link.width < std::min(best.width, kWideEnough) ||
                            link.generation < std::min(best.generation, 3));
}

std::optional<double> GpuUnderLoad::median(
    std::optional<double> nvidia::GpuReading::*sensor) const {
  const std::vector<double> values = sorted_values(readings, sensor);
  return values.empty() ? std::nullopt : std::optional(values[values.size() / 2]);
}

std::optional<double> GpuUnderLoad::highest(
    std::optional<double> nvidia::GpuReading::*sensor) const {
  const std::vector<double> values = sorted_values(readings, sensor);
  return values.empty() ? std::nullopt : std::optional(values.back());
}

bool GpuUnderLoad::gives_reasons() const {
  return std::ranges::any_of(readings, [](const nvidia::GpuReading& reading) {
    return reading.clock_reasons.has_value();
  });
}

nvidia::PcieLink GpuUnderLoad::link() const {
  nvidia::PcieLink best;
  for (const nvidia::GpuReading& reading : readings) {
    best = nvidia::link_bytes_per_sec(reading.link) > nvidia::link_bytes_per_sec(best)
               ? reading.link
               : best;
  }
  return best;
}

bool GpuUnderLoad::is_at_ordinary_power_cap() const {
  return share_with(readings, nvidia::nvml::kPowerCap) >= 0.5 && !has_lowered_limit(before) &&
         !has_false_power_reading(*this) &&
         capped_watts(*this).value_or(0) >=
             kNearPowerLimit * before.power_limit_watts.value_or(INFINITY);
}

double GpuUnderLoad::share_limited_by(uint64_t reasons) const {
  return share_with(readings, reasons);
}

// The driver's own limit for heat often costs a desktop card a few percent, which only warns.
bool GpuUnderLoad::is_overheated() const {
  return share_with(readings, nvidia::nvml::kHardwareThermal) > 0.5 ||
         (share_with(readings, nvidia::nvml::kThermal) > 0.5 &&
          (is_slow(*this) || share_with(readings, nvidia::nvml::kHardwareSlowdown) > 0.5));
}

// A change of clocks sets the slowdown's bit for a moment, so that bit needs several readings.
bool GpuUnderLoad::is_braked() const {
  namespace nvml = nvidia::nvml;
  constexpr size_t kMinReadings = 3;
  constexpr uint64_t kAny = nvml::kHardwareSlowdown | nvml::kHardwareThermal | nvml::kPowerBrake;
  return share_with(readings, nvml::kPowerBrake) > 0.5 ||
         (readings.size() >= kMinReadings && share_with(readings, kAny) > 0.5 && !is_overheated());
}

bool GpuUnderLoad::is_held_by_a_false_power_reading() const {
  return has_false_power_reading(*this) && is_slow(*this);
}

// A process that only holds memory takes no time from us, so it excuses no low speed.
bool GpuUnderLoad::is_shared() const {
  return before.is_mig || before.virtualization == nvidia::Virtualization::kVirtualGpu ||
         (nvidia::is_busy(before) && before.busy_percent.value_or(100) >= nvidia::kBusyPercent) ||
         was_joined(before, readings);
}

std::string GpuUnderLoad::heat_concern() const {
  const double share = share_with(readings, nvidia::nvml::kThermal);
  if (share < kNotableShare && share_with(readings, nvidia::nvml::kHardwareThermal) == 0) {
    return "";
  }
  const std::optional<double> hottest = highest(&nvidia::GpuReading::temperature_c);
  if (hottest && *hottest <= kCoolCelsius) {
    return fmt::format(
        "the card slowed itself for heat in {:.3g}% of the readings, though it was at no more than "
        "{:.0f} C: a temperature sensor or the firmware is at fault, or its memory is not cooled. "
        "Power the machine off and on, "
        "update its firmware, and have the card checked",
        100 * share, *hottest);
  }
  return fmt::format(
      "heat slowed the card in {:.3g}% of the readings{}: check fans and airflow; a server card "
      "has no fan of its own",
      100 * share, hottest ? fmt::format(", at up to {:.0f} C", *hottest) : "");
}

std::string GpuUnderLoad::power_concern() const {
  if (const double share = share_with(readings, nvidia::nvml::kPowerBrake); share > 0) {
    return fmt::format(
        "the system applied the power brake in {:.3g}% of the readings: check the power supply, "
        "the cables, and that the server's firmware knows this card",
        100 * share);
  }
  // This bit is also set for a moment whenever the clocks change.
  if (const double share =
          share_with(readings, nvidia::nvml::kHardwareSlowdown, nvidia::nvml::kThermal);
      share >= kNotableShare) {
    return fmt::format(
        "the hardware slowed itself in {:.3g}% of the readings: check the power supply and cooling",
        100 * share);
  }
  if (has_false_power_reading(*this)) {
    return fmt::format(
        "the hardware slows this card, because its power sensor reads {:.0f} W under a limit of "
        "{:.0f} W, which cannot be true: power the machine off and on, update its firmware, and "
        "have the card checked",
        capped_watts(*this).value_or(0), before.power_limit_watts.value_or(0));
  }
  if (const std::optional<double> watts = capped_watts(*this);
      watts && *watts < kNearPowerLimit * before.power_limit_watts.value_or(0) &&
      share_with(readings, nvidia::nvml::kPowerCap) >= 0.5) {
    return fmt::format(
        "the power cap held the card back while it drew only {:.0f} of {:.0f} W: check the power "
        "cables, and any limit that the server's firmware sets",
        *watts, before.power_limit_watts.value_or(0));
  }
  if (!has_lowered_limit(before) || share_with(readings, nvidia::nvml::kPowerCap) < kNotableShare) {
    return "";
  }
  const double usual = before.default_power_limit_watts.value_or(0);
  return fmt::format(
      "a power limit of {:.0f} W held the card back, and its default is {:.0f} W: {} restores it",
      before.power_limit_watts.value_or(0), usual,
      os::as_administrator(fmt::format("nvidia-smi -i {} -pl {:.0f}", before.index, usual)));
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
  const std::string memory = concern("memory", &nvidia::GpuReading::memory_clock_mhz,
                                     before.max_memory_clock_mhz, kLowMemoryClock);
  return !memory.empty() ? memory
                         : concern("SM", &nvidia::GpuReading::sm_clock_mhz, before.max_sm_clock_mhz,
                                   is_at_ordinary_power_cap() ? kLowestCappedClock : kLowSmClock);
}

std::string GpuUnderLoad::link_concern() const {
  const nvidia::PcieLink now = link();
  const nvidia::PcieLink best = before.best_link;
  if (!is_narrow(now, best)) {
    return "";
  }
  return fmt::format(
      "{} under load, where {} is possible: check the slot and any riser. It slows real data, "
      "and not synthetic images/sec",
      nvidia::link_text(now), nvidia::link_text(best));
}

std::string GpuUnderLoad::neighbour_concern() const {
  // NVML's figures are those of the whole card, whose other instances cannot slow this one.
  if (before.is_mig) {
    return "";
  }
  if (const std::string users = nvidia::other_users(before); !users.empty()) {
    return "the card was in use before the run, by " + users;
  }
  return was_joined(before, readings) ? "another process began to use the card during the run" : "";
}

}  // namespace cnnbench
