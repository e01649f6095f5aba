#include "nvidia/gpu_diagnosis.h"

#include <fmt/format.h>

#include <algorithm>

#include "nvidia/nvidia_api.h"
#include "os/system_files.h"
#include "text/words.h"

namespace cnnbench::nvidia {
namespace {

// PCI device numbers rise with the generation.
constexpr int kFirstMaxwellId = 0x1340;
constexpr int kFirstTuringId = 0x1e00;
constexpr int kFirstBlackwellId = 0x2900;

constexpr const char* kTooOld =
    "cuDNN 9 needs compute capability 5.0 or later: the card is too old, and no driver will help";

bool is_before(const PciCard& card, int first_id) {
  return card.device_id != 0 && card.device_id < first_id;
}

std::string suitable_driver(const std::vector<PciCard>& cards) {
  for (const PciCard& card : cards) {
    if (!is_before(card, kFirstMaxwellId) && is_before(card, kFirstTuringId)) {
      return "a driver from 525 to 580, the last for this card, and not its 'open' variant";
    }
    if (card.device_id >= kFirstBlackwellId) {
      return "driver 570 or later, in its 'open' variant";
    }
  }
  return "driver 525 or later";
}

std::optional<BrokenLink> card_fault(const PciCard& card) {
  if (is_before(card, kFirstMaxwellId)) {
    return {{Link::kCard, fmt::format("{} is a Kepler or older card, as the GT 610 is, and {}",
                                      card.name, kTooOld)}};
  }
  if (card.driver == "vfio-pci") {
    return {{Link::kKernelDriver,
             "vfio-pci holds the card for a virtual machine: run this inside that machine, or "
             "bind the card to NVIDIA's driver"}};
  }
  if (card.driver == "nouveau") {
    return {{Link::kKernelDriver,
             fmt::format("nouveau drives the card, and it has no CUDA: install {}, blacklist "
                         "nouveau and reboot",
                         suitable_driver({card}))}};
  }
  if (card.lacks_memory_window) {
    return {{Link::kCard,
             "the card was given no PCI memory window: enlarge the VM's 64-bit MMIO space, or "
             "turn on Above 4G Decoding in the firmware"}};
  }
  return std::nullopt;
}

std::string absence(const GpuMachine& machine) {
  if (machine.in_wsl) {
    return "Windows passes no NVIDIA card to WSL2: install NVIDIA's driver in Windows, not in "
           "Linux, and run 'wsl --shutdown'";
  }
  return fmt::format(
      "there is no NVIDIA card on the PCI bus or in /dev. Attach one to the VM, or check the "
      "card's seat and power cables{}",
      machine.in_container ? "; a container also needs --gpus all" : "");
}

std::string kernel_driver_fault(const GpuMachine& machine) {
  if (machine.in_wsl) {
    return "";
  }
  if (machine.control_file == ControlFile::kBlocked) {
    return "device rules block /dev/nvidiactl, as they do in a running container after "
           "'systemctl daemon-reload': create the container again";
  }
  if (machine.control_file == ControlFile::kNoPermission) {
    return "this user may not open /dev/nvidiactl: join the group that 'ls -l /dev/nvidiactl' "
           "shows, and log in again";
  }
  if (machine.control_file == ControlFile::kOpens || !machine.nvml.gpus.empty()) {
    return "";
  }
  if (machine.kernel_release.empty()) {
    return fmt::format(
        "NVIDIA's kernel module is not loaded: {}install {}, and reboot{}. If it is installed, "
        "'sudo modprobe nvidia' says what stops it, often Secure Boot or a new kernel",
        machine.in_container ? "on the host, " : "", suitable_driver(machine.cards),
        machine.in_container ? "; then start the container with --gpus all" : "");
  }
  return machine.in_container
             ? "the host has a driver and this container has no access to it: start it with "
               "--gpus all, which needs the NVIDIA Container Toolkit on the host"
             : "";
}

std::string missing_library_fix(const GpuMachine& machine) {
  if (machine.in_container) {
    return machine.nvml.problem.empty()
               ? "start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility"
               : "start the container with --gpus all";
  }
  return machine.in_wsl ? "add /usr/lib/wsl/lib to LD_LIBRARY_PATH"
                        : "install the libraries of the same release as the kernel module, which "
                          "are in libcuda1 on Debian and libnvidia-compute-* on Ubuntu";
}

// The real library's file is named for its release: libcuda.so.580.65.06.
std::string library_release(const Driver& driver) {
  constexpr std::string_view kStem = "libcuda.so.";
  const std::string name = split(driver.file, '/').back();
  const std::string release = name.starts_with(kStem) ? name.substr(kStem.size()) : "";
  return os::leading_number(release).value_or(0) >= 100 ? release : "";
}

bool releases_differ(const GpuMachine& machine) {
  const std::string release = library_release(machine.driver);
  return machine.driver.start_status == cu::kDriverMismatch ||
         machine.nvml.start_status == nvml::kVersionMismatch ||
         (!release.empty() && !machine.kernel_release.empty() &&
          release != machine.kernel_release && machine.driver.start_status != cu::kNoDevice);
}

std::string stub_fault(const Driver& driver) {
  return fmt::format(
      "{} is the toolkit's stub, not the driver: take its folder out of LD_LIBRARY_PATH",
      driver.file);
}

std::string library_fault(const GpuMachine& machine) {
  const Driver& driver = machine.driver;
  if (driver.file.empty()) {
    return fmt::format("the driver's library does not load ({}): {}", driver.load_problem,
                       missing_library_fix(machine));
  }
  if (driver.start_status == cu::kStubLibrary) {
    return stub_fault(driver);
  }
  if (driver.start_status == cu::kCompatibilityUnsupported) {
    return fmt::format(
        "{} is a forward-compatibility library, which this card does not support: remove "
        "cuda-compat, or update the driver",
        driver.file);
  }
  if (machine.in_wsl && !library_release(driver).empty()) {
    return fmt::format(
        "{} is a Linux driver's, and hides the one from Windows in /usr/lib/wsl/lib: remove the "
        "Linux driver's packages",
        driver.file);
  }
  if (releases_differ(machine)) {
    return fmt::format(
        "the kernel module ({}) and the library ({}) are of different releases, as after a "
        "driver update: reboot",
        machine.kernel_release.empty() ? "release unknown" : machine.kernel_release, driver.file);
  }
  if (driver.start_status == cu::kSystemNotReady) {
    return "this NVSwitch system is not ready (error 802): start nvidia-fabricmanager of the "
           "driver's release or, in a VM, ask the host's operator to";
  }
  if (driver.start_status == 0 || driver.start_status == cu::kNoDevice ||
      (driver.start_status == cu::kInvalidDevice && machine.visible_devices)) {
    return "";
  }
  return fmt::format(
      "the driver does not start: cuInit gives {} ({}). {}'dmesg | grep NVRM' may say why",
      driver.start_status_name, driver.start_status,
      driver.start_status == cu::kUnknown ? "Try 'sudo modprobe nvidia_uvm'; " : "");
}

// Says why a driver that works does not list this card.
std::string invisibility(const GpuMachine& machine, const Gpu& gpu) {
  std::string hidden =
      machine.visible_devices
          ? fmt::format(
                "CUDA_VISIBLE_DEVICES={} hides the GPU: unset it, or name a GPU that "
                "'nvidia-smi -L' lists",
                quote(*machine.visible_devices))
          : "";
  if (gpu.nvml && gpu.nvml->is_mig && hidden.empty()) {
    return "MIG is on and CUDA sees no instance of this card: create one with 'nvidia-smi mig "
           "-cgi PROFILE -C', or turn MIG off with 'nvidia-smi -mig 0'";
  }
  if (!gpu.nvml && gpu.pci && machine.has_open_kernel_module &&
      is_before(*gpu.pci, kFirstTuringId)) {
    return "the 'open' kernel module does not drive cards before Turing: install " +
           suitable_driver({*gpu.pci});
  }
  if (!hidden.empty() && (gpu.nvml || !machine.nvml.problem.empty())) {
    return hidden;
  }
  return fmt::format(
      "the driver does not find the GPU: {}'dmesg | grep NVRM' may say why",
      machine.in_container ? "see that the container was given it; on the host, " : "");
}

BrokenLink why_none_is_listed(const GpuMachine& machine) {
  if (machine.hardware_sign.empty()) {
    return {Link::kCard, absence(machine)};
  }
  if (!machine.cards.empty() && machine.nvml.gpus.empty() &&
      std::ranges::all_of(machine.cards,
                          [](const PciCard& c) { return card_fault(c).has_value(); })) {
    return card_fault(machine.cards[0]).value_or(BrokenLink{});
  }
  if (const std::string fault = kernel_driver_fault(machine); !fault.empty()) {
    return {Link::kKernelDriver, fault};
  }
  if (const std::string fault = library_fault(machine); !fault.empty()) {
    return {Link::kDriverLibrary, fault};
  }
  const std::vector<Gpu> gpus = machine.gpus();
  return {Link::kGpu, invisibility(machine, gpus.empty() ? Gpu{} : gpus[0])};
}

std::optional<BrokenLink> listed_gpu_fault(const GpuMachine& machine, const DriverGpu& gpu) {
  if (gpu.compute_capability < 50) {
    return {{Link::kCard, fmt::format("{} has compute capability {}, and {}", gpu.name,
                                      capability_text(gpu.compute_capability), kTooOld)}};
  }
  const bool is_blackwell = gpu.compute_capability >= 100;
  if (const int needed = is_blackwell ? 12080 : 12000; machine.driver.cuda_version < needed) {
    return {{Link::kDriverLibrary,
             fmt::format("the driver supports CUDA {}, and {} needs {}: install driver {}",
                         cuda_version_text(machine.driver.cuda_version), gpu.name,
                         cuda_version_text(needed),
                         gpu.compute_capability < 75
                             ? "525 to 580"
                             : (is_blackwell ? "570 or later" : "525 or later"))}};
  }
  const ManagedGpu managed = machine.gpus()[gpu.index].nvml.value_or(ManagedGpu{});
  if (managed.compute_mode == ComputeMode::kProhibited) {
    return {{Link::kGpu, fmt::format("the compute mode of {} is 'prohibited': run 'sudo "
                                     "nvidia-smi -i {} -c DEFAULT'",
                                     gpu.name, managed.index)}};
  }
  return std::nullopt;
}

std::string place_of(const Gpu& gpu) {
  return gpu.name() + (gpu.address().empty() ? "" : " at PCI address " + gpu.address());
}

}  // namespace

std::optional<BrokenLink> diagnose(const GpuMachine& machine, int index) {
  const std::vector<DriverGpu>& listed = machine.driver.gpus;
  if (listed.empty()) {
    BrokenLink broken = why_none_is_listed(machine);
    if (broken.link < Link::kDriverLibrary && machine.driver.start_status == cu::kStubLibrary) {
      broken.cause_and_fix += ". Also, " + stub_fault(machine.driver);
    } else if (machine.hardware_sign.empty() && machine.driver.file.empty()) {
      broken.cause_and_fix += ". The driver's libcuda.so.1 does not load either";
    }
    return broken;
  }
  if (index >= std::ssize(listed)) {
    return {{Link::kGpu,
             fmt::format("there is no gpu:{}: the driver shows {}, numbered from 0{}. 'cnnbench "
                         "devices' lists them",
                         index, listed.size(),
                         machine.visible_devices
                             ? ", under CUDA_VISIBLE_DEVICES=" + quote(*machine.visible_devices)
                             : "")}};
  }
  return listed_gpu_fault(machine, listed[index]);
}

std::string describe_link(const GpuMachine& machine, int index, Link link) {
  const std::vector<Gpu> gpus = machine.gpus();
  const Gpu gpu = gpus.empty() ? Gpu{} : gpus[std::min<size_t>(index, gpus.size() - 1)];
  if (link == Link::kCard) {
    return gpus.empty() ? "this machine has " + machine.hardware_sign : place_of(gpu);
  }
  if (link == Link::kKernelDriver) {
    return (machine.in_wsl ? "Windows' driver under WSL2, release " : "release ") +
           (machine.release().empty() ? "unknown" : machine.release());
  }
  if (link == Link::kDriverLibrary) {
    const int version = machine.driver.cuda_version;
    return machine.driver.file +
           (version == 0 ? "" : ", for CUDA up to " + cuda_version_text(version));
  }
  const DriverGpu cuda = gpu.cuda.value_or(DriverGpu{});
  return fmt::format("gpu:{}{}, compute capability {}, {} SMs, {}", index,
                     gpu.nvml ? fmt::format(" (nvidia-smi's {})", gpu.nvml->index) : "",
                     capability_text(cuda.compute_capability), cuda.sm_count,
                     binary_size(cuda.memory_bytes));
}

std::string why_unusable(const GpuMachine& machine, const Gpu& gpu) {
  if (gpu.cuda) {
    return listed_gpu_fault(machine, *gpu.cuda).value_or(BrokenLink{}).cause_and_fix;
  }
  if (const auto fault = gpu.pci && !gpu.nvml ? card_fault(*gpu.pci) : std::nullopt) {
    return fault->cause_and_fix;
  }
  const bool driver_works =
      !machine.driver.gpus.empty() || why_none_is_listed(machine).link == Link::kGpu;
  return driver_works ? invisibility(machine, gpu) : why_none_is_listed(machine).cause_and_fix;
}

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string capability_text(int compute_capability) {
  return fmt::format("{}.{}", compute_capability / 10, compute_capability % 10);
}

}  // namespace cnnbench::nvidia
