#include "nvidia/driver.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "nvidia/nvidia_api.h"
#include "os/system_files.h"
#include "text/words.h"

namespace cnnbench::nvidia {
namespace {

// Formats a UUID as NVML does, without the "GPU-" prefix.
std::string uuid_text(const cu::Uuid& uuid) {
  std::string text;
  for (size_t i = 0; i < uuid.size(); ++i) {
    text += fmt::format("{}{:02x}", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
  }
  return text;
}

DriverGpu ask_cuda_about(const os::SharedLibrary& cuda, int index) {
  int device = 0;
  cu::kDevice(cuda, &device, index);
  const auto attribute = [&](int which) {
    int value = 0;
    cu::kAttribute(cuda, &value, which, device);
    return value;
  };
  const auto text = [&](const auto& call) {
    std::array<char, 256> letters{};
    call(cuda, letters.data(), letters.size() - 1, device);
    return std::string(letters.data());
  };
  cu::Uuid uuid{};
  size_t memory_bytes = 0;
  cu::kMemory(cuda, &memory_bytes, device);
  return {text(cu::kName),
          10 * attribute(cu::kCapabilityMajor) + attribute(cu::kCapabilityMinor),
          index,
          plain_pci_address(text(cu::kAddress)),
          cu::kUuid(cuda, &uuid, device) == 0 ? uuid_text(uuid) : "",
          attribute(cu::kSmCount),
          attribute(cu::kClockKhz),
          attribute(cu::kMemoryClockKhz),
          attribute(cu::kMemoryBusBits),
          memory_bytes};
}

bool has_name_starting(const std::string& folder, const std::string& start) {
  return std::ranges::any_of(os::folder_names(folder),
                             [&](const std::string& name) { return name.starts_with(start); });
}

}  // namespace

Driver ask_driver() {
  const os::SharedLibrary cuda("libcuda.so.1");
  Driver driver{.file = cuda.file_of(cu::kInit.name)};
  if (driver.file.empty()) {
    return {.load_problem = cuda ? "libcuda.so.1 lacks cuInit" : cuda.problem()};
  }
  // Drivers before 535 would otherwise put all of cuDNN's code into the card's memory.
  os::default_environment("CUDA_MODULE_LOADING", "LAZY");
  driver.start_status = cu::kInit(cuda, 0);
  cu::kVersion(cuda, &driver.cuda_version);
  if (driver.start_status != 0) {
    const char* name = nullptr;
    cu::kErrorName(cuda, driver.start_status, &name);
    driver.start_status_name = name != nullptr ? name : "an unknown error";
    return driver;
  }
  int count = 0;
  cu::kCount(cuda, &count);
  for (int index = 0; index < count; ++index) {
    driver.gpus.push_back(ask_cuda_about(cuda, index));
  }
  return driver;
}

// A container may be given only one of the two files.
std::string driver_release() {
  if (std::string release = os::first_line("/sys/module/nvidia/version"); !release.empty()) {
    return release;
  }
  for (const std::string& word : split(os::field("/proc/driver/nvidia/version", "NVRM"), ' ')) {
    if (word.size() > 4 && word.find_first_not_of("0123456789.") == std::string::npos) {
      return word;
    }
  }
  return "";
}

std::vector<std::string> nvidia_pci_addresses() {
  std::vector<std::string> addresses = os::folder_names("/sys/bus/pci/devices");
  std::erase_if(addresses, [](const std::string& address) {
    const std::string folder = "/sys/bus/pci/devices/" + address;
    // Class 03 is display and 3D controllers. NVIDIA also makes bridges and audio devices.
    return os::first_line(folder + "/vendor") != "0x10de" ||
           !os::first_line(folder + "/class").starts_with("0x03");
  });
  return addresses;
}

std::string nvidia_hardware_sign() {
  if (const std::vector<std::string> addresses = nvidia_pci_addresses(); !addresses.empty()) {
    return "an NVIDIA card at PCI address " + addresses[0];
  }
  if (has_name_starting("/dev", "nvidia")) {
    return "NVIDIA device files in /dev";
  }
  if (has_name_starting("/usr/lib/wsl/lib", "libcuda.so")) {
    return "an NVIDIA driver from Windows, under WSL2";
  }
  return has_name_starting("/proc/driver", "nvidia") ? "NVIDIA's kernel module loaded" : "";
}

std::string plain_pci_address(const std::string& address) {
  std::string plain = lower_case(address);
  while (plain.starts_with('0') && plain.size() > std::string_view("0000:00:00.0").size()) {
    plain.erase(0, 1);
  }
  return plain;
}

}  // namespace cnnbench::nvidia
