#pragma once

#include "nvidia/gpu_machine.h"

// A card's peak rates, and who else is using it. Each `concern` function returns a cause with its
// fix, or an empty string if nothing is wrong.
namespace cnnbench::nvidia {

// Dense rates with fp32 accumulation, at the boost clock. A rate is zero if it is unknown.
struct PeakRates {
  double fp32_flops_per_sec = 0;
  double tf32_flops_per_sec = 0;    // zero before Ampere
  double tensor_flops_per_sec = 0;  // for fp16 and bf16; zero without tensor cores
  double memory_bytes_per_sec = 0;

  // Returns zero if products in this precision do not run on tensor cores.
  double tensor_peak(std::string_view precision) const;
  // Returns the tensor cores' peak, or else that of fp32.
  double flops_per_sec(std::string_view precision) const;
};
PeakRates peak_rates(const DriverGpu& gpu);

// The PCIe bandwidth in one direction, or zero for an unknown link.
double link_bytes_per_sec(PcieLink link);
// Returns a text like "gen 3 x16".
std::string link_text(PcieLink link);

std::string licence_concern(const ManagedGpu& gpu);

constexpr double kBusyPercent = 20;
// Whether another process is computing on a card on which we have no context yet.
bool is_busy(const ManagedGpu& gpu);

// Says who else is using a card on which we have no context yet.
std::string other_users(const ManagedGpu& gpu);

// Returns the likely cause if a card refuses to create a context.
std::string refusal_concern(const ManagedGpu& gpu);

// Under WDDM, a process that does not fit on its card only slows down. These return how much of
// this one lies in system memory, apart from the `pinned_bytes` that belong there.
uint64_t spilled_bytes(const os::VideoMemory& memory, uint64_t pinned_bytes);
uint64_t spilled_bytes(const Gpu& gpu, uint64_t pinned_bytes = 0);
std::string spill_concern(uint64_t bytes);

// Returns the reasons as record::Telemetry::throttle_reasons spells them.
std::vector<std::string> throttle_reasons(const GpuReading& reading);

}  // namespace cnnbench::nvidia
