#pragma once

#include "system/nvidia_driver.h"
#include "system/nvml.h"

// All that the kernel, CUDA and NVML say about this machine's GPUs, with no judgement.
namespace cnnbench::system {

struct PciCard {
  std::string address;
  int device_id = 0;
  std::string name{};
  std::string driver{};  // the kernel module that has taken it; empty for none
  bool lacks_memory_window = false;
  PcieLink link{};
  PcieLink best_link{};
};

// One GPU as each of the three sees it. Any two of them may not see it.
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
  std::string kernel_release{};  // of NVIDIA's module
  bool has_open_kernel_module = false;
  ControlFile control_file = ControlFile::kMissing;  // /dev/nvidiactl
  bool in_container = false;
  bool in_wsl = false;
  std::optional<std::string> visible_devices{};  // CUDA_VISIBLE_DEVICES
  Driver driver{};
  Management nvml{};

  // CUDA's first, in its order. Joined by UUID or PCI address, since the three number differently.
  std::vector<Gpu> gpus() const;
  // Working or not.
  bool shows_a_gpu() const { return !driver.gpus.empty() || !hardware_sign.empty(); }
  // The kernel module's, or under WSL2 that of Windows' driver. Empty where neither is known.
  std::string release() const { return kernel_release.empty() ? nvml.release : kernel_release; }
};

// It makes no CUDA context, so whatever is using a card at this time is someone else.
GpuMachine survey_gpus();

}  // namespace cnnbench::system
