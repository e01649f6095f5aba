#include "system/nvidia_driver.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "system/kernel_files.h"
#include "system/shared_library.h"
#include "text/words.h"

namespace cnnbench::system {
namespace {

// From cuda.h, which a build without the toolkit does not have.
constexpr int kStubLibrary = 34;
constexpr int kNoDevice = 100;
constexpr int kDriverMismatch = 803;
constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;

std::string start_problem(const SharedLibrary& cuda, int status) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (status == kStubLibrary) {
    return "libcuda.so.1 is the toolkit's stub, not the driver: take the stubs folder out of "
           "LD_LIBRARY_PATH";
  }
  if (status == kNoDevice && visible != nullptr) {
    return fmt::format("CUDA_VISIBLE_DEVICES={} leaves no GPU visible", quote(visible));
  }
  if (status == kNoDevice) {
    return "the NVIDIA driver finds no GPU: see whether nvidia-smi lists one";
  }
  if (status == kDriverMismatch) {
    return "the NVIDIA kernel module and libcuda.so.1 are of different releases: reboot after a "
           "driver update";
  }
  const char* name = nullptr;
  if (const auto get_name = cuda.find<int(int, const char**)>("cuGetErrorName")) {
    get_name(status, &name);
  }
  return fmt::format("the NVIDIA driver does not start: cuInit gives {} ({})",
                     name != nullptr ? name : "an unknown error", status);
}

std::vector<DriverGpu> list_gpus(const SharedLibrary& cuda) {
  const auto get_count = cuda.find<int(int*)>("cuDeviceGetCount");
  const auto get_device = cuda.find<int(int*, int)>("cuDeviceGet");
  const auto get_name = cuda.find<int(char*, int, int)>("cuDeviceGetName");
  const auto get_attribute = cuda.find<int(int*, int, int)>("cuDeviceGetAttribute");
  int count = 0;
  if (get_count && get_device && get_name && get_attribute) {
    get_count(&count);
  }
  std::vector<DriverGpu> gpus;
  for (int index = 0; index < count; ++index) {
    int device = 0;
    int major = 0;
    int minor = 0;
    std::array<char, 256> name{};
    get_device(&device, index);
    get_name(name.data(), name.size() - 1, device);
    get_attribute(&major, kComputeCapabilityMajor, device);
    get_attribute(&minor, kComputeCapabilityMinor, device);
    gpus.push_back({name.data(), 10 * major + minor});
  }
  return gpus;
}

bool has_name_starting(const std::string& folder, const std::string& start) {
  return std::ranges::any_of(folder_names(folder),
                             [&](const std::string& name) { return name.starts_with(start); });
}

}  // namespace

Driver ask_driver() {
  const SharedLibrary cuda("libcuda.so.1");
  const auto start = cuda.find<int(unsigned)>("cuInit");
  const auto get_version = cuda.find<int(int*)>("cuDriverGetVersion");
  if (start == nullptr || get_version == nullptr) {
    return {
        fmt::format("the NVIDIA driver's library does not load ({}): install the driver or, in "
                    "a container, start it with --gpus all",
                    cuda ? "libcuda.so.1 lacks cuInit" : cuda.problem())};
  }
  if (const int status = start(0); status != 0) {
    return {start_problem(cuda, status)};
  }
  Driver driver{.gpus = list_gpus(cuda)};
  get_version(&driver.cuda_version);
  driver.problem = driver.gpus.empty() ? start_problem(cuda, kNoDevice) : "";
  return driver;
}

std::string driver_release() {
  return first_line("/sys/module/nvidia/version");
}

std::string nvidia_hardware_sign() {
  for (const std::string& address : folder_names("/sys/bus/pci/devices")) {
    const std::string folder = "/sys/bus/pci/devices/" + address;
    // Class 03 is display and 3D controllers. NVIDIA also makes bridges and audio devices.
    if (first_line(folder + "/vendor") == "0x10de" &&
        first_line(folder + "/class").starts_with("0x03")) {
      return "an NVIDIA card at PCI address " + address;
    }
  }
  if (has_name_starting("/dev", "nvidia")) {
    return "NVIDIA device files in /dev";
  }
  if (has_name_starting("/usr/lib/wsl/lib", "libcuda.so")) {
    return "an NVIDIA driver from Windows, under WSL2";
  }
  return has_name_starting("/proc/driver", "nvidia") ? "NVIDIA's kernel module loaded" : "";
}

}  // namespace cnnbench::system
