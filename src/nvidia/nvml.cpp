#include "nvidia/nvml.h"

#include <fmt/core.h>

#include <algorithm>

#include "nvidia/driver.h"
#include "nvidia/nvidia_api.h"
#include "os/system.h"

namespace cnnbench::nvidia {
namespace {

constexpr unsigned kMaxProcesses = 512;

struct StartedNvml {
  os::SharedLibrary library{os::nvml_library()};
  int status = nvml::kInit(library);
};

const StartedNvml& started_nvml() {
  static const StartedNvml started;
  return started;
}

// Calls NVML, and returns whether the call succeeded.
bool ask(const auto& call, auto... arguments) {
  return started_nvml().status == 0 && call(started_nvml().library, arguments...) == 0;
}

std::optional<double> figure(const auto& call, auto... arguments) {
  unsigned value = 0;
  return ask(call, arguments..., &value) ? std::optional<double>(value) : std::nullopt;
}

int whole(const nvml::Figure& call, nvml::Device device) {
  return static_cast<int>(figure(call, device).value_or(0));
}

std::optional<double> watts(const nvml::Figure& call, nvml::Device device) {
  const std::optional<double> milliwatts = figure(call, device);
  return milliwatts ? std::optional(*milliwatts / 1000) : std::nullopt;
}

std::string nvml_text(const auto& call, auto... arguments) {
  std::array<char, 128> letters{};
  ask(call, arguments..., letters.data(), unsigned{letters.size() - 1});
  return letters.data();
}

std::vector<unsigned> listed_processes(const auto& call, nvml::Device device) {
  // The buffer has twice the size, because some drivers of release 535 write longer entries.
  std::vector<nvml::Process> processes(size_t{2} * kMaxProcesses);
  unsigned count = kMaxProcesses;
  std::vector<unsigned> ids(ask(call, device, &count, processes.data()) ? count : 0);
  for (size_t i = 0; i < ids.size(); ++i) {
    ids[i] = processes[i].pid;
  }
  return ids;
}

std::string driver_model_of(nvml::Device device) {
  unsigned now = 0;
  unsigned after_restart = 0;
  if (!ask(nvml::kDriverModel, device, &now, &after_restart) &&
      !ask(nvml::kOldDriverModel, device, &now, &after_restart)) {
    return "";
  }
  return now == nvml::kWddm ? "WDDM"
                            : (now == nvml::kTcc ? "TCC" : (now == nvml::kMcdm ? "MCDM" : ""));
}

// Under WDDM every program with a window counts as computing too, as "C+G" in nvidia-smi.
std::vector<unsigned> process_ids(nvml::Device device) {
  std::vector<unsigned> ids = listed_processes(nvml::kProcesses, device);
  if (driver_model_of(device) == "WDDM") {
    for (const unsigned drawing : listed_processes(nvml::kGraphicsProcesses, device)) {
      std::erase(ids, drawing);
    }
  }
  return ids;
}

GpuReading sensors_of(nvml::Device device) {
  uint64_t reasons = 0;
  const bool has_reasons =
      ask(nvml::kClockReasons, device, &reasons) || ask(nvml::kThrottleReasons, device, &reasons);
  return {.sm_clock_mhz = figure(nvml::kClock, device, nvml::kSmClock),
          .memory_clock_mhz = figure(nvml::kClock, device, nvml::kMemoryClock),
          .temperature_c = figure(nvml::kTemperature, device, nvml::kDieSensor),
          .power_watts = watts(nvml::kMilliwatts, device),
          .clock_reasons = has_reasons ? std::optional(reasons) : std::nullopt,
          .link = {whole(nvml::kLinkGeneration, device), whole(nvml::kLinkWidth, device)},
          .process_ids = process_ids(device)};
}

// A whole card under the vGPU driver needs a licence only for a feature that is turned on.
Licence licence_of(nvml::Device device, bool is_virtual) {
  nvml::Features list{};
  if (!ask(nvml::kLicences, device, &list) || list.licensable == 0) {
    return is_virtual ? Licence::kUnknown : Licence::kNotNeeded;
  }
  bool needed = is_virtual;
  for (size_t i = 0; i < std::min<size_t>(list.count, list.features.size()); ++i) {
    if (list.features[i].licensed != 0) {
      return Licence::kHeld;
    }
    needed = needed || list.features[i].enabled != 0;
  }
  return needed ? Licence::kMissing : Licence::kNotNeeded;
}

void add_modes(nvml::Device device, ManagedGpu& gpu) {
  const int compute = whole(nvml::kComputeMode, device);
  if (compute == nvml::kProhibited || compute == nvml::kExclusiveProcess) {
    gpu.compute_mode =
        compute == nvml::kProhibited ? ComputeMode::kProhibited : ComputeMode::kExclusive;
  }
  const int mode = whole(nvml::kVirtualization, device);
  if (mode == nvml::kPassthrough || mode == nvml::kVirtualGpu) {
    gpu.virtualization =
        mode == nvml::kPassthrough ? Virtualization::kPassthrough : Virtualization::kVirtualGpu;
  }
  gpu.driver_model = driver_model_of(device);
  gpu.licence = licence_of(device, mode == nvml::kVirtualGpu);
  unsigned now = 0;
  unsigned after_reset = 0;
  gpu.is_mig = ask(nvml::kMigMode, device, &now, &after_reset) && now != 0;
  if (ask(nvml::kEccMode, device, &now, &after_reset)) {
    gpu.has_ecc_on = now != 0;
  }
}

void add_memory(nvml::Device device, ManagedGpu& gpu) {
  if (nvml::Memory memory; ask(nvml::kMemory, device, &memory)) {
    gpu.memory_bytes = memory.total;
    gpu.free_bytes = memory.free;
    gpu.used_bytes = memory.used;
  }
  const auto count = [&](int kind, uint64_t& errors) {
    return ask(nvml::kEccErrors, device, kind, nvml::kSinceDriverLoad, &errors);
  };
  if (EccErrors errors;
      count(nvml::kCorrected, errors.corrected) && count(nvml::kUncorrected, errors.uncorrected)) {
    gpu.ecc_errors = errors;
  }
  unsigned rows = 0;
  unsigned pending = 0;
  unsigned failed = 0;
  if (ask(nvml::kRemappedRows, device, &rows, &rows, &pending, &failed)) {
    gpu.remapping_pending = pending != 0;
    gpu.remapping_failed = failed != 0;
  } else if (int state = 0; ask(nvml::kRetirementPending, device, &state)) {
    gpu.remapping_pending = state != 0;  // cards before Ampere retire whole pages
  }
}

}  // namespace

std::optional<ManagedGpu> ask_nvml_about(int index) {
  nvml::Device device = nullptr;
  if (!ask(nvml::kDevice, index, &device)) {
    return std::nullopt;
  }
  nvml::PciInfo pci{};
  ask(nvml::kPci, device, &pci);
  pci.address.back() = 0;
  ManagedGpu gpu{
      .index = index,
      .name = nvml_text(nvml::kName, device),
      .address = plain_pci_address(pci.address.data()),
      .uuid = nvml_text(nvml::kUuid, device),
      .max_sm_clock_mhz = figure(nvml::kMaxClock, device, nvml::kSmClock),
      .max_memory_clock_mhz = figure(nvml::kMaxClock, device, nvml::kMemoryClock),
      .power_limit_watts = watts(nvml::kPowerLimit, device),
      .default_power_limit_watts = watts(nvml::kDefaultPowerLimit, device),
      .best_link = {whole(nvml::kMaxLinkGeneration, device), whole(nvml::kMaxLinkWidth, device)},
      .reading = sensors_of(device)};
  if (nvml::Utilization busy{}; ask(nvml::kUtilization, device, &busy)) {
    gpu.busy_percent = busy.gpu;
  }
  add_modes(device, gpu);
  add_memory(device, gpu);
  return gpu;
}

std::optional<GpuReading> read_sensors(int index) {
  nvml::Device device = nullptr;
  return ask(nvml::kDevice, index, &device) ? std::optional(sensors_of(device)) : std::nullopt;
}

Management ask_nvml() {
  const auto& [library, status] = started_nvml();
  if (status != 0) {
    return {library ? fmt::format("nvmlInit gives error {}", status) : library.problem(), status};
  }
  Management management{.release = nvml_text(nvml::kRelease)};
  const auto count = static_cast<int>(figure(nvml::kCount).value_or(0));
  for (int index = 0; index < count; ++index) {
    if (const std::optional<ManagedGpu> gpu = ask_nvml_about(index)) {
      management.gpus.push_back(*gpu);
    }
  }
  return management;
}

}  // namespace cnnbench::nvidia
