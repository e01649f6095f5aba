#pragma once

#include "backend/backend.h"

namespace cnnbench {

namespace nvidia {
struct Gpu;
struct GpuMachine;
}  // namespace nvidia

class CudaModule;
class Probe;
struct CudaTarget;

struct DeviceRequest {
  enum class Kind { kAuto, kGpu, kCpu, kReference };
  Kind kind = Kind::kAuto;
  int gpu_index = 0;
  int threads = 0;
  // One of card_names(): plan for that card instead of opening a device.
  std::string card{};
  double memory_fraction = 0;  // the fraction of GPU memory that may be used; zero for no cap
};

// Parses auto, gpu, gpu:N, cpu or reference, in any letter case.
DeviceRequest parse_device(const std::string& text);

std::vector<std::string> card_names();

struct ChosenDevice {
  std::unique_ptr<Backend> backend;
  // A note that is set if `auto` fell back to the CPU. Every output of a result must show it.
  std::string fallback{};
  // Set only for a GPU: its state just before we opened it, and the CUDA module that runs it.
  std::shared_ptr<const nvidia::Gpu> gpu{};
  const CudaModule* module = nullptr;
};

// `auto` takes the CPU only on a machine with no sign of NVIDIA hardware. A GPU that is there and
// does not work is an error, never a slow run.
ChosenDevice choose_device(const DeviceRequest& request);

// Describes the CPU. Where its back end does not load, only the name is set, and `problem` says
// why.
struct CpuSurvey {
  DeviceInfo device;
  std::string problem{};
};
CpuSurvey survey_cpu();

// Called for each nvidia::Link that works, in order, with a description of what was found.
using LinkWatcher = std::function<void(const std::string& found)>;

// Both functions fail at the first broken link, with its cause and fix. reach_gpu does not create a
// CUDA context.
const CudaModule& reach_gpu(const nvidia::GpuMachine& machine, int index, const LinkWatcher& holds);
ChosenDevice open_gpu(const nvidia::GpuMachine& machine, const DeviceRequest& request,
                      const LinkWatcher& holds);

// Checks the links from the CUDA module to cuDNN, which need no driver.
const CudaModule& reach_libraries(const CudaTarget& target, const LinkWatcher& holds);

std::unique_ptr<Probe> open_probe(const ChosenDevice& device);

}  // namespace cnnbench
