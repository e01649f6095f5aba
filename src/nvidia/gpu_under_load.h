#pragma once

#include "nvidia/gpu_properties.h"

// The rules for judging a card's sensors. Each `concern` function returns a cause with its fix, or
// an empty string if nothing is wrong.
namespace cnnbench {

// At its power cap a healthy card keeps at least this fraction of its highest clock. The base clock
// of a T4 is 0.37 of it.
constexpr double kLowestCappedClock = 1.0 / 3;

// Whether a link is below x8 or gen 3, although `best` is not.
bool is_narrow(nvidia::PcieLink link, nvidia::PcieLink best);

// A card's state before the load, and its sensor readings during the load.
struct GpuUnderLoad {
  const nvidia::ManagedGpu& before;
  const std::vector<nvidia::GpuReading>& readings;

  std::optional<double> median(std::optional<double> nvidia::GpuReading::*sensor) const;
  std::optional<double> highest(std::optional<double> nvidia::GpuReading::*sensor) const;
  bool gives_reasons() const;
  // An idle link drops to generation 1, so the best reading is the one that counts.
  nvidia::PcieLink link() const;
  // Whether the card is held at its default power limit and draws about that much, as a healthy
  // card at full load often does.
  bool is_at_ordinary_power_cap() const;
  // Whether the card also serves other processes, other MIG instances or other VMs.
  bool is_shared() const;

  // The share of the readings that have any of these bits of NVML's.
  double share_limited_by(uint64_t reasons) const;
  // Whether the card was slowed sharply for most of the time, for heat or for another cause.
  bool is_overheated() const;
  bool is_braked() const;
  // Whether a sensor that reads far above the power limit keeps the card below half of its clock.
  bool is_held_by_a_false_power_reading() const;

  std::string heat_concern() const;
  std::string power_concern() const;
  std::string clock_concern() const;
  std::string link_concern() const;
  std::string neighbour_concern() const;
};

}  // namespace cnnbench
