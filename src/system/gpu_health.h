#pragma once

#include "system/gpu_machine.h"

// What a card's properties allow, and what its sensors say is holding it back. Each concern is a
// cause with its fix, and is empty where there is none.
namespace cnnbench::system {

// Dense rates with fp32 sums, at the boost clock. Zero where the driver does not give the figures.
struct PeakRates {
  double fp32_flops_per_sec = 0;
  double tf32_flops_per_sec = 0;    // zero before Ampere
  double tensor_flops_per_sec = 0;  // of fp16 and bf16; zero without tensor cores
  double memory_bytes_per_sec = 0;
};
PeakRates peak_rates(const DriverGpu& gpu);

// In one direction. Zero for an unknown link.
double link_bytes_per_sec(PcieLink link);
// "gen 3 x16".
std::string link_text(PcieLink link);

// A card and what it read while it was kept busy.
struct GpuUnderLoad {
  const ManagedGpu& before;
  const std::vector<GpuReading>& readings;

  std::optional<double> median(std::optional<double> GpuReading::*sensor) const;
  std::optional<double> highest(std::optional<double> GpuReading::*sensor) const;
  bool gives_reasons() const;
  // An idle link drops to generation 1, so the best reading is the one that counts.
  PcieLink link() const;
  // Held to its default power limit, as a healthy card at full load often is.
  bool is_at_ordinary_power_cap() const;
  // Whether others take a part of its time: processes, other MIG instances or other VMs.
  bool is_shared() const;

  std::string heat_concern() const;
  std::string power_concern() const;
  std::string clock_concern() const;
  std::string link_concern() const;
  std::string neighbour_concern() const;
};

std::string licence_concern(const ManagedGpu& gpu);

// Who else is using a card on which we have no context yet.
std::string other_users(const ManagedGpu& gpu);

// What may be behind a card's refusing a context.
std::string refusal_concern(const ManagedGpu& gpu);

// The words of record::Telemetry::throttle_reasons.
std::vector<std::string> throttle_reasons(const GpuReading& reading);

}  // namespace cnnbench::system
