#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "os/gpu_facts.h"

// Queries NVML, NVIDIA's management library. It may be absent, and a card may lack any figure.
namespace cnnbench::nvidia {

using os::PcieLink;

// The sensors at one moment.
struct GpuReading {
  double seconds = 0;
  std::optional<double> sm_clock_mhz{};
  std::optional<double> memory_clock_mhz{};
  std::optional<double> temperature_c{};
  std::optional<double> power_watts{};
  std::optional<uint64_t> clock_reasons{};  // NVML's bits
  PcieLink link{};
  // The PIDs of the card's compute processes. In a container they may be the host's PIDs, or
  // hidden.
  std::vector<unsigned> process_ids{};
};

enum class ComputeMode { kDefault, kExclusive, kProhibited };
enum class Virtualization { kNone, kPassthrough, kVirtualGpu };
enum class Licence { kNotNeeded, kHeld, kMissing, kUnknown };

struct EccErrors {
  uint64_t corrected = 0;
  uint64_t uncorrected = 0;
};

struct ManagedGpu {
  int index = 0;  // the GPU's number in nvidia-smi
  std::string name{};
  std::string address{};
  std::string uuid{};
  uint64_t memory_bytes = 0;
  uint64_t free_bytes = 0;
  uint64_t used_bytes = 0;
  std::optional<double> busy_percent{};
  std::optional<double> max_sm_clock_mhz{};
  std::optional<double> max_memory_clock_mhz{};
  std::optional<double> power_limit_watts{};
  std::optional<double> default_power_limit_watts{};
  PcieLink best_link{};  // the best link that both the card and the slot allow
  ComputeMode compute_mode = ComputeMode::kDefault;
  Virtualization virtualization = Virtualization::kNone;
  Licence licence = Licence::kNotNeeded;
  std::string driver_model{};  // see Gpu::driver_model
  bool is_mig = false;
  std::optional<bool> has_ecc_on{};
  std::optional<EccErrors> ecc_errors{};  // since the driver was loaded
  bool remapping_pending = false;
  bool remapping_failed = false;
  GpuReading reading{};
};

struct Management {
  std::string problem{};  // why NVML did not start; empty if it did
  int start_status = 0;
  std::string release{};
  std::vector<ManagedGpu> gpus{};
};
Management ask_nvml();

// These take a ManagedGpu::index, and return nothing if the card does not answer.
std::optional<ManagedGpu> ask_nvml_about(int index);
std::optional<GpuReading> read_sensors(int index);

}  // namespace cnnbench::nvidia
