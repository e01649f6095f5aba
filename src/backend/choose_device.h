#pragma once

#include "backend/backend.h"

namespace cnnbench {

struct DeviceRequest {
  enum class Kind { kAuto, kGpu, kCpu, kReference };
  Kind kind = Kind::kAuto;
  int gpu_index = 0;
  int threads = 0;
  // One of card_names(): plan for that card instead of opening a device.
  std::string card{};
  double memory_fraction = 0;  // of a GPU's memory that may be used; zero for no cap
};

// auto, gpu, gpu:N, cpu or reference, in any letter case.
DeviceRequest parse_device(const std::string& text);

std::vector<std::string> card_names();

struct ChosenDevice {
  std::unique_ptr<Backend> backend;
  // Set where `auto` took the CPU. Whatever shows a result must show this too.
  std::string fallback{};
};

// `auto` takes the CPU only on a machine with no sign of NVIDIA hardware. A GPU that is there and
// does not work is an error, never a slow run.
ChosenDevice choose_device(const DeviceRequest& request);

}  // namespace cnnbench
