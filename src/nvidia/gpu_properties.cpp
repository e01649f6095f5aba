#include "nvidia/gpu_properties.h"

#include <fmt/format.h>

#include <algorithm>

#include "nvidia/nvidia_api.h"
#include "os/system.h"
#include "text/words.h"

namespace cnnbench::nvidia {
namespace {

constexpr uint64_t kContextBytes = uint64_t{64} << 20;
constexpr uint64_t kDesktopBytes = uint64_t{2} << 30;

// TU117 and TU116 have no tensor cores. They are in the GTX 16 series, the T400 to T2000, and the
// MX450 and MX550.
bool is_small_turing(const DriverGpu& gpu) {
  const int block = gpu.pci_device_id & ~0x7f;
  return block == 0x1f80 || block == 0x2180 || gpu.name.find("GTX") != std::string::npos;
}

// The 16-bit tensor core FLOPs per SM per clock. GeForce cards reach half of the usual rate with
// fp32 accumulation, and an H20 a quarter of an H100's.
double tensor_flops_per_clock(const DriverGpu& gpu) {
  const int capability = gpu.compute_capability;
  if (capability < 70 || is_small_turing(gpu)) {
    return 0;
  }
  if (gpu.name.ends_with("H20") || gpu.name.find("H20-") != std::string::npos ||
      gpu.name.find("H20 ") != std::string::npos) {
    return 1024;
  }
  if (capability == 80 || capability / 10 == 9 || capability / 10 == 10) {
    return capability == 80 ? 2048 : (capability < 100 ? 4096 : 8192);
  }
  return gpu.name.find("GeForce") != std::string::npos ? 512 : 1024;
}

}  // namespace

double PeakRates::tensor_peak(std::string_view precision) const {
  if (precision == "fp32") {
    return 0;
  }
  return precision == "tf32" ? tf32_flops_per_sec : tensor_flops_per_sec;
}

double PeakRates::flops_per_sec(std::string_view precision) const {
  return tensor_peak(precision) > 0 ? tensor_peak(precision) : fp32_flops_per_sec;
}

PeakRates peak_rates(const DriverGpu& gpu) {
  const int capability = gpu.compute_capability;
  if (capability < 50) {
    return {};
  }
  const int lanes = capability == 60 || capability / 10 == 7 || capability == 80 ? 64 : 128;
  const double clocks = 1e3 * gpu.clock_khz * gpu.sm_count;
  const double tensor = clocks * tensor_flops_per_clock(gpu);
  return {2 * lanes * clocks, capability >= 80 ? tensor / 2 : 0, tensor,
          2e3 * gpu.memory_clock_khz * gpu.memory_bus_bits / 8};
}

double link_bytes_per_sec(PcieLink link) {
  constexpr std::array kBytesPerLane = {0.0, 0.25e9, 0.5e9, 0.985e9, 1.969e9, 3.938e9, 7.563e9};
  return link.width * kBytesPerLane[std::clamp<int>(link.generation, 0, kBytesPerLane.size() - 1)];
}

std::string link_text(PcieLink link) {
  return fmt::format("gen {} x{}", link.generation, link.width);
}

// NVML's utilization lags, so if no memory is in use it comes from a run that has just ended.
// Under WDDM a desktop causes some, which must not excuse a slow card.
bool is_busy(const ManagedGpu& gpu) {
  return !gpu.reading.process_ids.empty() ||
         (gpu.driver_model != "WDDM" && gpu.busy_percent.value_or(0) >= kBusyPercent &&
          gpu.used_bytes >= kContextBytes);
}

std::string licence_concern(const ManagedGpu& gpu) {
  return gpu.licence != Licence::kMissing ? ""
                                          : fmt::format(
                                                "this vGPU has no licence, so it slows sharply "
                                                "about 20 minutes after boot, however "
                                                "fast it is now: check {} and its token",
                                                os::kSystem.licence_service);
}

// Windows moves an idle desktop's memory off the card when a run needs it.
std::string other_users(const ManagedGpu& gpu) {
  if (!is_busy(gpu) && (gpu.used_bytes < kDesktopBytes || gpu.driver_model == "WDDM")) {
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

// Besides the pinned batches, the driver and the libraries keep some buffers in the host's memory.
uint64_t spilled_bytes(const os::VideoMemory& memory, uint64_t pinned_bytes) {
  constexpr uint64_t kOwnHostBytes = uint64_t{256} << 20;
  const uint64_t beyond = memory.card_bytes - std::min(memory.card_bytes, memory.card_budget_bytes);
  const uint64_t on_host = memory.host_bytes - std::min(memory.host_bytes, pinned_bytes);
  return beyond == 0 && on_host <= kOwnHostBytes ? 0 : std::max(beyond, on_host);
}

uint64_t spilled_bytes(const Gpu& gpu, uint64_t pinned_bytes) {
  const uint64_t luid = gpu.cuda.value_or(DriverGpu{}).luid;
  return spilled_bytes(os::video_memory(luid).value_or(os::VideoMemory{}), pinned_bytes);
}

std::string spill_concern(uint64_t bytes) {
  return fmt::format(
      "Windows put about {} of this run into system memory, which is many times slower than the "
      "card's own: use a smaller --batch_size, or close other programs",
      binary_size(bytes));
}

std::vector<std::string> throttle_reasons(const GpuReading& reading) {
  std::vector<std::string> names;
  for (const auto& [bits, name] : {std::pair{nvml::kPowerCap, "power cap"},
                                   {nvml::kThermal, "heat"},
                                   {nvml::kPowerBrake, "power brake"},
                                   {nvml::kHardwareSlowdown, "hardware slowdown"}}) {
    if ((reading.clock_reasons.value_or(0) & bits) != 0) {
      names.emplace_back(name);
    }
  }
  return names;
}

}  // namespace cnnbench::nvidia
