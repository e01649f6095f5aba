#include "nvidia/driver.h"

#include <fmt/core.h>

#include "nvidia/nvidia_api.h"
#include "os/environment.h"
#include "os/system.h"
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
  uint64_t luid = 0;
  unsigned node_mask = 0;
  const char* driver_model = "";
  if (os::kSystem.has_driver_models) {
    const bool is_tcc = attribute(cu::kIsTcc) != 0;
    driver_model = is_tcc ? "TCC" : "WDDM";
    if (!is_tcc) {
      cu::kLuid(cuda, reinterpret_cast<char*>(&luid), &node_mask, device);
    }
  }
  return {text(cu::kName),
          10 * attribute(cu::kCapabilityMajor) + attribute(cu::kCapabilityMinor),
          index,
          plain_pci_address(text(cu::kAddress)),
          cu::kUuid(cuda, &uuid, device) == 0 ? uuid_text(uuid) : "",
          attribute(cu::kSmCount),
          attribute(cu::kClockKhz),
          attribute(cu::kMemoryClockKhz),
          attribute(cu::kMemoryBusBits),
          memory_bytes,
          driver_model,
          luid};
}

}  // namespace

Driver ask_driver() {
  // Drivers before 535 would otherwise put all of cuDNN's code into the card's memory. A DLL may
  // copy the environment when it loads, so this comes first.
  os::default_environment("CUDA_MODULE_LOADING", "LAZY");
  const os::SharedLibrary cuda(os::cuda_driver_library());
  Driver driver{.file = cuda.file_of(cu::kInit.name)};
  if (driver.file.empty()) {
    return {.load_problem = cuda ? os::cuda_driver_library() + " lacks cuInit" : cuda.problem()};
  }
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

std::string plain_pci_address(const std::string& address) {
  std::string plain = lower_case(address);
  while (plain.starts_with('0') && plain.size() > std::string_view("0000:00:00.0").size()) {
    plain.erase(0, 1);
  }
  return plain;
}

}  // namespace cnnbench::nvidia
