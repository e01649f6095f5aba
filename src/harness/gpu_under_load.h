#pragma once

#include "nvidia/gpu_properties.h"

// The rules for judging a card's sensors. Each `concern` function returns a cause with its fix, or
// an empty string if nothing is wrong.
namespace cnnbench {

// A card's state before the load, and its sensor readings during the load.
struct GpuUnderLoad {
  const nvidia::ManagedGpu& before;
  const std::vector<nvidia::GpuReading>& readings;

  std::optional<double> median(std::optional<double> nvidia::GpuReading::*sensor) const;
  std::optional<double> highest(std::optional<double> nvidia::GpuReading::*sensor) const;
  bool gives_reasons() const;
  // An idle link drops to generation 1, so the best reading is the one that counts.
  nvidia::PcieLink link() const;
  // Whether the card is held at its default power limit, as a healthy card at full load often is.
  bool is_at_ordinary_power_cap() const;
  // Whether the card also serves other processes, other MIG instances or other VMs.
  bool is_shared() const;

  std::string heat_concern() const;
  std::string power_concern() const;
  std::string clock_concern() const;
  std::string link_concern() const;
  std::string neighbour_concern() const;
};

}  // namespace cnnbench
