#pragma once

#include "backend/choose_device.h"
#include "commands/commands.h"

// The flags that choose devices and their precision.
namespace cnnbench::commands {

using DeviceKind = DeviceRequest::Kind;

constexpr int kMaxGpus = 1024;

// In the order of the choices of --variable_update.
enum class VariableUpdate {
  kParameterServer,
  kReplicated,
  kIndependent,
  kHorovod,
  kDistributedReplicated,
  kDistributedAllReduce,
  kCollectiveAllReduce,
};

// The name in a record. Every way but horovod and independent is the same all-reduce here, and is
// recorded as "replicated".
const char* recorded_name(VariableUpdate update);

struct DeviceOptions {
  DeviceRequest request{};
  std::string device = "auto";  // --device as it was typed
  std::optional<int> num_gpus{};
  std::string gpu_indices{};
  std::optional<Precision> precision{};
  bool use_fp16 = false;
  VariableUpdate variable_update = VariableUpdate::kReplicated;

  bool may_use_gpus() const {
    return request.kind == DeviceKind::kAuto || request.kind == DeviceKind::kGpu;
  }
};

Flags device_flags(DeviceOptions& options);

// The fewer flags of `doctor` and `validate`, whose default device is the GPU.
Flags examined_device_flags(DeviceOptions& options);
DeviceRequest examined_device(const DeviceOptions& options);

// The precisions that a flag can ask for. Only the reference computes in fp64.
Words precision_choices();

// From --precision or --use_fp16.
std::optional<Precision> asked_precision(const DeviceOptions& options);

// The asked precision, or else the device's default. Refuses one that the device lacks.
Precision choose_precision(const Backend& backend, std::optional<Precision> asked);

// The GPUs that --gpu_indices or --device=gpu:N name, if any.
std::vector<int> named_gpus(const DeviceOptions& options);

// The first --num_gpus of the named GPUs. If none is named, the first --num_gpus, or else
// `default_count`, of the machine's.
std::vector<int> asked_gpus(const DeviceOptions& options, int default_count = 1);

// Refuses flags that ask for several GPUs.
DeviceRequest single_device_request(const DeviceOptions& options);

}  // namespace cnnbench::commands
