#include "device/choose_device.h"

#include <algorithm>
#include <climits>

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "device/module_loader.h"
#include "error/error.h"
#include "nvidia/gpu_diagnosis.h"
#include "nvidia/gpu_properties.h"
#include "os/host.h"
#include "text/words.h"

namespace cnnbench {
namespace {

using Kind = DeviceRequest::Kind;

ChosenDevice open_card(const DeviceRequest& request) {
  if (request.kind == Kind::kCpu || request.kind == Kind::kReference) {
    refuse("--card plans for a GPU, so it does not go with that --device");
  }
  const Card& card = *std::ranges::find(known_cards(), request.card, &Card::key);
  const CudaTarget target{card.name, card.compute_capability, INT_MAX};
  return {load_cuda_module_for_planning(target).module->describe(card)};
}

ChosenDevice open_gpu_or_fall_back(const DeviceRequest& request) {
  const nvidia::GpuMachine machine = nvidia::survey_gpus();
  if (!machine.shows_a_gpu() && request.kind == Kind::kAuto) {
    try {
      return {open_cpu_backend(request.threads),
              "No NVIDIA GPU was found, so this is the CPU's result."};
    } catch (const Error& error) {
      fail(error.status(), "no NVIDIA GPU was found ('cnnbench doctor' says more), and {}",
           error.what());
    }
  }
  try {
    return open_gpu(machine, request, [](const std::string&) {});
  } catch (const Error& error) {
    fail(error.status(), "{}{}. --device=cpu runs on the CPU",
         machine.driver.gpus.empty() && machine.shows_a_gpu()
             ? fmt::format("this machine has {}, but ", machine.system.hardware_sign)
             : "",
         error.what());
  }
}

}  // namespace

DeviceRequest parse_device(const std::string& text) {
  const std::vector<std::string> names = {"auto", "gpu", "cpu", "reference"};
  const std::string word = lower_case(text);
  if (const auto name = std::ranges::find(names, word); name != names.end()) {
    return {static_cast<Kind>(name - names.begin())};
  }
  const bool numbered = word.starts_with("gpu:") && word.size() > 4 && word.size() < 9 &&
                        word.find_first_not_of("0123456789", 4) == std::string::npos;
  if (!numbered) {
    refuse("--device must be auto, gpu, gpu:N, cpu or reference, not {}.{}", quote(text),
           suggestion(word, names));
  }
  return {Kind::kGpu, std::stoi(word.substr(4))};
}

std::vector<std::string> card_names() {
  std::vector<std::string> names;
  std::ranges::transform(known_cards(), std::back_inserter(names), &Card::key);
  return names;
}

ChosenDevice choose_device(const DeviceRequest& request) {
  if (!request.card.empty()) {
    return open_card(request);
  }
  if (request.kind == Kind::kCpu) {
    return {open_cpu_backend(request.threads)};
  }
  return request.kind == Kind::kReference ? ChosenDevice{open_reference_backend()}
                                          : open_gpu_or_fall_back(request);
}

CpuSurvey survey_cpu() {
  try {
    return {open_cpu_backend()->device()};
  } catch (const Error& error) {
    return {{DeviceKind::kCpu, os::cpu_name()}, error.what()};
  }
}

const CudaModule& reach_gpu(const nvidia::GpuMachine& machine, int index,
                            const LinkWatcher& holds) {
  using nvidia::Link;
  const std::optional<nvidia::BrokenLink> broken = nvidia::diagnose(machine, index);
  for (const Link link : {Link::kCard, Link::kKernelDriver, Link::kDriverLibrary, Link::kGpu}) {
    if (broken && broken->link == link) {
      throw Error(Status::kDevice, broken->cause_and_fix);
    }
    holds(nvidia::describe_link(machine, index, link));
  }
  const nvidia::DriverGpu& gpu = machine.driver.gpus[index];
  return reach_libraries({gpu.name, gpu.compute_capability, machine.driver.cuda_version}, holds);
}

const CudaModule& reach_libraries(const CudaTarget& target, const LinkWatcher& holds) {
  const LoadedModule loaded = load_cuda_module(target);
  holds(loaded.file + (loaded.passed_over.empty()
                           ? ""
                           : "; a newer one does not load (" + loaded.passed_over + ")"));
  const CudaLibraries libraries = loaded.module->libraries(target);
  holds(libraries.cuda);
  holds(libraries.cublas);
  if (!libraries.cudnn_problem.empty()) {
    throw Error(Status::kDevice, libraries.cudnn_problem);
  }
  holds(libraries.cudnn);
  return *loaded.module;
}

// A card in exclusive mode is tried even while it is in use, because MPS shares a card that way.
ChosenDevice open_gpu(const nvidia::GpuMachine& machine, const DeviceRequest& request,
                      const LinkWatcher& holds) {
  ChosenDevice device;
  device.module = &reach_gpu(machine, request.gpu_index, holds);
  const nvidia::Gpu gpu = machine.gpus()[request.gpu_index];
  try {
    device.backend = device.module->open(request.gpu_index, request.memory_fraction);
  } catch (const Error& error) {
    const std::string cause = gpu.nvml ? nvidia::refusal_concern(*gpu.nvml) : "";
    fail(Status::kDevice, "{}", cause.empty() ? error.what() : cause + " (" + error.what() + ")");
  }
  device.gpu = std::make_shared<nvidia::Gpu>(gpu);
  holds(fmt::format("cuDNN and cuBLAS started, with {} to spare",
                    binary_size(device.backend->device().usable_bytes)));
  return device;
}

std::unique_ptr<Probe> open_probe(const ChosenDevice& device) {
  return device.module != nullptr ? device.module->probe()
                                  : open_cpu_probe(device.backend->device().threads);
}

}  // namespace cnnbench
