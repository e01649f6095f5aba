#pragma once

#include "commands/shared/flags.h"
#include "device/choose_device.h"

// The flags that choose devices and their precision.
namespace cnnbench::commands {

using RequestedKind = DeviceRequest::Kind;

constexpr int kMaxGpus = 1024;

// The enumerators are in the order of the choices of --variable_update.
enum class VariableUpdate {
  kParameterServer,
  kReplicated,
  kIndependent,
  kHorovod,
  kDistributedReplicated,
  kDistributedAllReduce,
  kCollectiveAllReduce,
};

// Returns the name that a record uses. All modes except horovod and independent run the same
// all-reduce, and are recorded as "replicated".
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
    return request.kind == RequestedKind::kAuto || request.kind == RequestedKind::kGpu;
  }
};

Flags device_flags(DeviceOptions& options);

// The smaller set of device flags for `doctor` and `validate`, whose default device is the GPU.
Flags examined_device_flags(DeviceOptions& options);
DeviceRequest examined_device(const DeviceOptions& options);

// Returns the precisions that a flag can ask for. Only the reference computes in fp64.
Words precision_choices();

// Returns the precision from --precision or --use_fp16, if either was given.
std::optional<Precision> asked_precision(const DeviceOptions& options);

// Returns `asked`, or else the device's default. Refuses a precision that the device lacks.
Precision choose_precision(const Backend& backend, std::optional<Precision> asked);

// Returns the GPUs that --gpu_indices or --device=gpu:N name, if any.
std::vector<int> named_gpus(const DeviceOptions& options);

// Returns the named GPUs, cut to --num_gpus. If none is named, it returns indices from 0, as many
// as --num_gpus or else `default_count`.
std::vector<int> asked_gpus(const DeviceOptions& options, int default_count = 1);

// Refuses flags that ask for several GPUs.
DeviceRequest single_device_request(const DeviceOptions& options);

}  // namespace cnnbench::commands
