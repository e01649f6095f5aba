#pragma once

#include "nvidia/driver.h"
#include "nvidia/nvml.h"

// Collects what the kernel, CUDA and NVML report about this machine's GPUs. gpu_diagnosis.h judges
// these facts.
namespace cnnbench::nvidia {

struct PciCard {
  std::string address;
  int device_id = 0;
  std::string name{};
  std::string driver{};  // the kernel module that is bound to the card; empty for none
  bool lacks_memory_window = false;
  PcieLink link{};
  PcieLink best_link{};
};

// One GPU as CUDA, NVML and the PCI bus see it. Up to two of the three views may be missing.
struct Gpu {
  std::optional<DriverGpu> cuda{};
  std::optional<ManagedGpu> nvml{};
  std::optional<PciCard> pci{};

  std::string name() const;
  std::string address() const;
};

enum class ControlFile { kMissing, kOpens, kNoPermission, kBlocked };

struct GpuMachine {
  std::string hardware_sign{};
  std::vector<PciCard> cards{};
  std::string kernel_release{};  // the release of NVIDIA's kernel module
  bool has_open_kernel_module = false;
  ControlFile control_file = ControlFile::kMissing;  // /dev/nvidiactl
  bool in_container = false;
  bool in_wsl = false;
  std::optional<std::string> visible_devices{};  // CUDA_VISIBLE_DEVICES
  Driver driver{};
  Management nvml{};

  // Lists CUDA's GPUs first, in CUDA's order. The three views are matched by UUID or PCI address,
  // because each numbers the GPUs differently.
  std::vector<Gpu> gpus() const;
  // Whether there is any sign of a GPU, working or not.
  bool shows_a_gpu() const { return !driver.gpus.empty() || !hardware_sign.empty(); }
  // The release of the kernel module, or under WSL2 of Windows' driver. It is empty if unknown.
  std::string release() const { return kernel_release.empty() ? nvml.release : kernel_release; }
};

// This creates no CUDA context, so any use of a card that it finds is by another process.
GpuMachine survey_gpus();

}  // namespace cnnbench::nvidia
