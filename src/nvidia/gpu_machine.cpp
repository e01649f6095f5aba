#include "nvidia/gpu_machine.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "os/process.h"
#include "os/system_files.h"
#include "text/words.h"

namespace cnnbench::nvidia {
namespace {

bool system_has(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(os::system_path(path), ignored);
}

std::string linked_name(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::read_symlink(os::system_path(path), ignored).filename().string();
}

// In pci.ids a vendor's line is followed by one indented line for each of its devices.
std::string listed_name(int device_id) {
  const std::string key = fmt::format("\t{:04x}  ", device_id);
  for (const char* path : {"/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids"}) {
    std::ifstream file(os::system_path(path));
    bool is_nvidia = false;
    for (std::string line; std::getline(file, line);) {
      if (is_nvidia && line.starts_with(key)) {
        return line.substr(key.size());
      }
      is_nvidia = line.starts_with("10de") || (is_nvidia && line.find_first_of("\t#") == 0);
    }
  }
  return fmt::format("NVIDIA device 10de:{:04x}", device_id);
}

// The speeds are 2.5, 5, 8, 16, 32 and 64 GT/s.
PcieLink link_in(const std::string& prefix) {
  const double speed = os::leading_number(os::first_line(prefix + "_link_speed")).value_or(0);
  const double width = os::leading_number(os::first_line(prefix + "_link_width")).value_or(0);
  if (!(speed >= 2 && speed <= 1024 && width >= 1 && width <= 32)) {
    return {};
  }
  return {static_cast<int>(std::log2(speed)), static_cast<int>(width)};
}

// Each line holds a PCI BAR's start, end and flags. A GPU has three memory BARs, and a BAR that got
// no address space starts at 0.
bool lacks_memory_window(const std::vector<std::string>& lines) {
  constexpr size_t kWindowLines = 6;
  constexpr uint64_t kIsMemory = 0x200;
  int windows = 0;
  for (size_t i = 0; i < std::min(lines.size(), kWindowLines); ++i) {
    const std::vector<std::string> words = split(lines[i], ' ');
    const uint64_t flags = std::strtoull(words.back().c_str(), nullptr, 16);
    windows += std::strtoull(words[0].c_str(), nullptr, 16) != 0 && (flags & kIsMemory) != 0;
  }
  return lines.size() >= kWindowLines && windows < 3;
}

PciCard read_card(const std::string& address) {
  const std::string folder = "/sys/bus/pci/devices/" + address;
  const auto id =
      static_cast<uint16_t>(std::strtoul(os::first_line(folder + "/device").c_str(), nullptr, 16));
  const std::string name =
      os::field("/proc/driver/nvidia/gpus/" + address + "/information", "Model");
  return {address,
          id,
          name.empty() || name == "Unknown" ? listed_name(id) : name,
          linked_name(folder + "/driver"),
          lacks_memory_window(os::read_lines(folder + "/resource")),
          link_in(folder + "/current"),
          link_in(folder + "/max")};
}

// A container's device rules give EPERM, and the file's own mode gives EACCES.
ControlFile try_control_file() {
  const int error = os::try_to_open("/dev/nvidiactl");
  if (error == 0) {
    return ControlFile::kOpens;
  }
  if (error == EPERM || error == EACCES) {
    return error == EPERM ? ControlFile::kBlocked : ControlFile::kNoPermission;
  }
  return ControlFile::kMissing;
}

template <class T>
std::optional<T> first_where(const std::vector<T>& all, const auto& matches) {
  const auto found = std::ranges::find_if(all, matches);
  return found == all.end() ? std::nullopt : std::optional(*found);
}

// A MIG instance has a UUID of its own, and its card's address.
std::optional<ManagedGpu> managed_twin(const DriverGpu& gpu, const std::vector<ManagedGpu>& all) {
  const auto by_uuid = first_where(all, [&](const ManagedGpu& other) {
    return !gpu.uuid.empty() && other.uuid.ends_with(gpu.uuid);
  });
  return by_uuid ? by_uuid : first_where(all, [&](const ManagedGpu& other) {
    return !gpu.address.empty() && other.address == gpu.address;
  });
}

}  // namespace

std::string Gpu::name() const {
  if (cuda || nvml) {
    return cuda ? cuda->name : nvml.value_or(ManagedGpu{}).name;
  }
  return pci ? pci->name : "";
}

std::string Gpu::address() const {
  if (cuda && !cuda->address.empty()) {
    return cuda->address;
  }
  return nvml ? nvml->address : pci.value_or(PciCard{}).address;
}

std::vector<Gpu> GpuMachine::gpus() const {
  std::vector<Gpu> all;
  all.reserve(driver.gpus.size());
  for (const DriverGpu& gpu : driver.gpus) {
    all.push_back({gpu, managed_twin(gpu, nvml.gpus)});
  }
  for (const ManagedGpu& managed : nvml.gpus) {
    if (!first_where(
            all, [&](const Gpu& gpu) { return gpu.nvml && gpu.nvml->index == managed.index; })) {
      all.push_back({.nvml = managed});
    }
  }
  for (Gpu& gpu : all) {
    gpu.pci =
        first_where(cards, [&](const PciCard& card) { return card.address == gpu.address(); });
  }
  for (const PciCard& card : cards) {
    if (!first_where(all, [&](const Gpu& gpu) { return gpu.address() == card.address; })) {
      all.push_back({.pci = card});
    }
  }
  return all;
}

GpuMachine survey_gpus() {
  GpuMachine machine{.driver = ask_driver(), .nvml = ask_nvml()};
  for (ManagedGpu& gpu : machine.nvml.gpus) {
    std::erase(gpu.reading.process_ids, os::process_id());
  }
  // These are read after CUDA and NVML have started, because that may load the kernel module and
  // create its files.
  machine.hardware_sign = nvidia_hardware_sign();
  if (machine.hardware_sign.empty() && !machine.nvml.gpus.empty()) {
    machine.hardware_sign = "a GPU that nvidia-smi lists";
  }
  std::ranges::transform(nvidia_pci_addresses(), std::back_inserter(machine.cards), read_card);
  machine.kernel_release = driver_release();
  machine.has_open_kernel_module =
      os::first_line("/proc/driver/nvidia/version").find("Open Kernel") != std::string::npos;
  machine.control_file = try_control_file();
  machine.in_container = system_has("/.dockerenv") || system_has("/run/.containerenv") ||
                         system_has("/run/secrets/kubernetes.io") || system_has("/.singularity.d");
  machine.in_wsl = system_has("/dev/dxg") || system_has("/usr/lib/wsl/lib") ||
                   lower_case(os::first_line("/proc/sys/kernel/osrelease")).find("microsoft") !=
                       std::string::npos;
  machine.visible_devices = os::find_environment("CUDA_VISIBLE_DEVICES");
  return machine;
}

}  // namespace cnnbench::nvidia
