#include "backend/choose_device.h"

#include <algorithm>
#include <climits>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda_module.h"
#include "backend/reference/reference_backend.h"
#include "error/error.h"
#include "system/nvidia_driver.h"
#include "text/words.h"

namespace cnnbench {
namespace {

using Kind = DeviceRequest::Kind;

ChosenDevice open_card(const DeviceRequest& request) {
  if (request.kind == Kind::kCpu || request.kind == Kind::kReference) {
    refuse("--card plans for a GPU, so it does not go with that --device");
  }
  const Card& card = *std::ranges::find(known_cards(), request.card, &Card::key);
  return {load_cuda_module({card.name, card.compute_capability, INT_MAX}).describe(card)};
}

ChosenDevice open_gpu(const DeviceRequest& request) {
  const system::Driver driver = system::ask_driver();
  if (driver.gpus.empty()) {
    const std::string sign = system::nvidia_hardware_sign();
    if (!sign.empty()) {
      fail(Status::kDevice, "this machine has {}, but {}. --device=cpu runs on the CPU", sign,
           driver.problem);
    }
    if (request.kind == Kind::kGpu) {
      fail(Status::kDevice, "no GPU: there is no NVIDIA card on the PCI bus or in /dev, and {}",
           driver.problem);
    }
    return {open_cpu_backend(request.threads),
            "No NVIDIA GPU was found, so this is the CPU's result."};
  }
  if (request.gpu_index >= std::ssize(driver.gpus)) {
    fail(Status::kDevice, "there is no gpu:{}: the driver shows {}, numbered from 0",
         request.gpu_index, driver.gpus.size());
  }
  const system::DriverGpu& gpu = driver.gpus[request.gpu_index];
  return {load_cuda_module({gpu.name, gpu.compute_capability, driver.cuda_version})
              .open(request.gpu_index, request.memory_fraction)};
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
                                          : open_gpu(request);
}

}  // namespace cnnbench
