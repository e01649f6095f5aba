#include "commands/shared/device_options.h"

#include <algorithm>
#include <numeric>

#include "device/rank_device.h"
#include "text/words.h"

namespace cnnbench::commands {
namespace {

Flag device_flag(DeviceOptions& options, const Words& names, const std::string& help) {
  const auto store = [&options](const std::string& text) {
    const DeviceRequest named = parse_device(text);
    options.request.kind = named.kind;
    options.request.gpu_index = named.gpu_index;
    options.device = text;
  };
  return cli::offering(names, {"device", "NAME", help, &options.device, store});
}

std::vector<int> listed_gpus(const std::string& list) {
  std::vector<int> gpus;
  for (const std::string& item : cli::read_list("gpu_indices", list)) {
    const auto index = static_cast<int>(cli::read_integer("gpu_indices", item, 0, 9999));
    if (std::ranges::count(gpus, index) > 0 && !ranks_may_share_gpus()) {
      refuse("--gpu_indices names GPU {} twice in {}", index, quote(list));
    }
    gpus.push_back(index);
  }
  if (gpus.size() > kMaxGpus) {
    refuse("--gpu_indices names more than {} GPUs", kMaxGpus);
  }
  return gpus;
}

}  // namespace

const char* recorded_name(VariableUpdate update) {
  if (update == VariableUpdate::kHorovod) {
    return "horovod";
  }
  return update == VariableUpdate::kIndependent ? "independent" : "replicated";
}

Flags device_flags(DeviceOptions& options) {
  return group(
      "Device",
      {device_flag(options, {"auto", "gpu", "cpu", "reference"},
                   "auto, gpu, gpu:N, cpu or reference; default auto"),
       choice_flag("precision", options.precision, precision_choices(),
                   "default tf32 where the card has it"),
       boolean_flag("use_fp16", options.use_fp16, "the same as --precision=fp16"),
       number_flag("num_intra_threads", options.request.threads, 0, 1024,
                   "CPU threads; default or 0: one a usable core"),
       number_flag("num_gpus", options.num_gpus, 1, kMaxGpus,
                   "GPUs that the benchmark trains on together; default 1"),
       rare(may_be_empty(
           text_flag("gpu_indices", options.gpu_indices, "LIST", "which GPUs to use, as 0,2"))),
       rare(number_flag("gpu_memory_frac_for_testing", options.request.memory_fraction, 0, 1,
                        "use at most this share of its memory")),
       rare(choice_flag(
           "variable_update", options.variable_update,
           {"parameter_server", "replicated", "independent", "horovod", "distributed_replicated",
            "distributed_all_reduce", "collective_all_reduce"},
           "independent exchanges nothing, horovod joins the processes of mpirun or srun, and the "
           "rest are alike"))});
}

Flags examined_device_flags(DeviceOptions& options) {
  options.request.kind = RequestedKind::kGpu;
  Flags of_run = device_flags(options);
  return {device_flag(options, {"gpu", "cpu"},
                      "gpu, gpu:N or cpu; default gpu, and no GPU is a failure"),
          bound_to(of_run, &options.request.threads)};
}

DeviceRequest examined_device(const DeviceOptions& options) {
  if (options.request.kind == RequestedKind::kReference) {
    refuse("--device=reference is what the others are held against: give gpu, gpu:N or cpu");
  }
  return options.request;
}

Words precision_choices() {
  return {kPrecisionNames.begin(), kPrecisionNames.begin() + static_cast<int>(Precision::kFp64)};
}

std::optional<Precision> asked_precision(const DeviceOptions& options) {
  if (options.use_fp16 && options.precision && options.precision != Precision::kFp16) {
    refuse("--use_fp16 and --precision={} disagree: give one of them",
           to_string(*options.precision));
  }
  return options.use_fp16 ? Precision::kFp16 : options.precision;
}

Precision choose_precision(const Backend& backend, std::optional<Precision> asked) {
  const Precision precision = asked.value_or(backend.default_precision());
  backend.require(precision);
  return precision;
}

std::vector<int> named_gpus(const DeviceOptions& options) {
  const std::string& list = options.gpu_indices;
  std::vector<int> gpus = list.empty() ? std::vector<int>{} : listed_gpus(list);
  if (options.device.find(':') != std::string::npos) {
    const std::vector<int> one = {options.request.gpu_index};
    if (!list.empty() && gpus != one) {
      refuse("--device={} and --gpu_indices={} disagree: give one of them", options.device, list);
    }
    gpus = one;
  }
  if (const int count = options.num_gpus.value_or(0); !gpus.empty() && count > std::ssize(gpus)) {
    refuse("--num_gpus={} is more than the {} that {} names", count, gpus.size(),
           list.empty() ? "--device=" + options.device : "--gpu_indices=" + list);
  }
  return gpus;
}

std::vector<int> asked_gpus(const DeviceOptions& options, int default_count) {
  std::vector<int> gpus = named_gpus(options);
  const bool are_named = !gpus.empty();
  gpus.resize(options.num_gpus.value_or(are_named ? gpus.size() : default_count));
  if (!are_named) {
    std::iota(gpus.begin(), gpus.end(), 0);
  }
  return gpus;
}

DeviceRequest single_device_request(const DeviceOptions& options) {
  const std::vector<int> gpus = asked_gpus(options);
  if (gpus.size() > 1) {
    refuse(
        "this command uses one device, and the flags ask for {} GPUs: give --device=gpu:N instead",
        gpus.size());
  }
  DeviceRequest request = options.request;
  request.gpu_index = gpus[0];
  return request;
}

}  // namespace cnnbench::commands
