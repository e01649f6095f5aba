#include "cli/job.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "error/error.h"
#include "models/zoo.h"
#include "text/words.h"

namespace cnnbench::cli {
namespace {

// Under mpirun each process would train alone and print a total that looks like the whole job's.
void require_one_device(const Arguments& arguments) {
  if (const int64_t count = arguments.integer("num_gpus").value_or(1); count > 1) {
    refuse("--num_gpus={} is not supported: a run uses one GPU, which --device=gpu:N picks", count);
  }
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    const char* processes = std::getenv(variable);
    if (arguments.text("variable_update") == "horovod" && processes != nullptr &&
        number_in(processes) > 1) {
      refuse(
          "--variable_update=horovod is not supported on several processes ({} is {}): a run "
          "uses one GPU",
          variable, processes);
    }
  }
}

void read_gpu_indices(const std::string& list, DeviceRequest& request) {
  if (list.find(',') != std::string::npos) {
    refuse("--gpu_indices names several GPUs in {}, and a run uses one", quote(list));
  }
  Arguments checked;
  checked.set(integer_flag("gpu_indices", 0, 9999, ""), list);
  request.gpu_index = static_cast<int>(*checked.integer("gpu_indices"));
}

DataSet read_data(const Arguments& arguments) {
  if (!arguments.has("data_dir")) {
    return {};
  }
  if (arguments.text("data_name") == "imagenet") {
    refuse(
        "--data_dir is not supported for imagenet, whose TFRecord files are not read: leave it out "
        "to train on synthetic data");
  }
  return read_data_set(*arguments.text("data_dir"));
}

// A model that takes plain features takes any image of that many values.
void require_data_suits(const DataSet& data, const Model& model) {
  const Shape image{data.train->height, data.train->width, data.train->channels};
  const Shape input = model.graph[kInputLayer].output;
  if (input != image && input != Shape{.channels = image.size()}) {
    refuse("model {} takes an input of {}, and the images in {} are {}", quote(model.name),
           to_string(input), quote(data.folder), to_string(image));
  }
  if (data.classes > model.classes()) {
    refuse("model {} has {} classes, and the labels in {} go up to {}", quote(model.name),
           model.classes(), quote(data.folder), data.classes - 1);
  }
}

}  // namespace

FlagGroup model_flags() {
  return {
      "Model",
      {text_flag("model", "NAME", "a model of the zoo, or FILE.json; default trivial"),
       may_be_empty(
           text_flag("data_name", "NAME", "imagenet, cifar10 or mnist, where a name has several")),
       integer_flag("batch_size", 0, kMaxBatchSize, "images a step; default or 0: the model's own"),
       boolean_flag("forward_only", "inference, with running statistics and no dropout"),
       may_be_empty(
           text_flag("data_dir", "FOLDER", "MNIST or CIFAR-10 files; default: synthetic"))}};
}

FlagGroup device_flags() {
  return {
      "Device",
      {text_flag("device", "NAME", "auto, gpu, gpu:N, cpu or reference; default auto"),
       choice_flag("precision", {"fp32", "tf32", "fp16", "bf16"},
                   "default tf32 where the card has it"),
       boolean_flag("use_fp16", "the same as --precision=fp16"),
       integer_flag("num_intra_threads", 0, 1024, "CPU threads; default or 0: one a usable core"),
       rare(integer_flag("num_gpus", 1, 1024, "only 1 is supported")),
       rare(may_be_empty(text_flag("gpu_indices", "N", "the GPU to use"))),
       rare(number_flag("gpu_memory_frac_for_testing", 0, 1,
                        "use at most this share of its memory")),
       rare(choice_flag(
           "variable_update",
           {"parameter_server", "replicated", "independent", "horovod", "distributed_replicated",
            "distributed_all_reduce", "collective_all_reduce"},
           "alike on one GPU"))}};
}

std::optional<Precision> asked_precision(const Arguments& arguments) {
  const std::optional<std::string> name = arguments.text("precision");
  if (!arguments.is_on("use_fp16")) {
    return name ? std::optional(named<Precision>(kPrecisionNames, *name)) : std::nullopt;
  }
  if (name.value_or("fp16") != "fp16") {
    refuse("--use_fp16 and --precision={} disagree: give one of them", *name);
  }
  return Precision::kFp16;
}

DeviceRequest read_device_request(const Arguments& arguments) {
  require_one_device(arguments);
  const std::string device = arguments.text("device").value_or("auto");
  DeviceRequest request = parse_device(device);
  if (const std::optional<std::string> list = arguments.text("gpu_indices")) {
    const int named_index = request.gpu_index;
    read_gpu_indices(*list, request);
    if (device.find(':') != std::string::npos && request.gpu_index != named_index) {
      refuse("--device={} and --gpu_indices={} disagree: give one of them", device, *list);
    }
  }
  request.threads = static_cast<int>(arguments.integer("num_intra_threads").value_or(0));
  request.memory_fraction = arguments.number("gpu_memory_frac_for_testing").value_or(0);
  request.card = arguments.text("card").value_or("");
  if (!request.card.empty() && request.memory_fraction > 0) {
    refuse("--gpu_memory_frac_for_testing caps a real card, so it does not go with --card");
  }
  return request;
}

int64_t timed_batches(const Arguments& arguments, const Training& training, int64_t fallback) {
  const double epochs = arguments.number("num_epochs").value_or(0);
  if (epochs == 0) {
    return arguments.integer("num_batches").value_or(fallback);
  }
  if (arguments.has("num_batches")) {
    refuse("--num_batches and --num_epochs both set the run's length: give one of them");
  }
  const double images = std::floor(epochs * training.epoch_images);
  const double batches = std::max(std::ceil(images / training.batch_size), 1.0);
  if (batches > kMostBatches) {
    refuse("--num_epochs={} at batch {} is more than the limit of {} steps", epochs,
           training.batch_size, with_commas(kMostBatches));
  }
  return static_cast<int64_t>(batches);
}

Job read_job(const Arguments& arguments, const std::string& default_model) {
  // Not in the braces: g++ 12 would destroy the other members twice if it threw.
  Job job;
  job.data = read_data(arguments);
  job.model = zoo::find_model(arguments.text("model").value_or(default_model),
                              arguments.text("data_name").value_or(job.data.name));
  job.training = read_training(arguments, job.model);
  if (job.data.train) {
    require_data_suits(job.data, job.model);
    job.training.images = job.data.train;
    job.training.epoch_images = job.data.train->count();
  }
  return job;
}

Job open_job(const Arguments& arguments) {
  Job job = read_job(arguments, "trivial");
  const std::optional<Precision> precision = asked_precision(arguments);
  const DeviceRequest request = read_device_request(arguments);
  job.device = choose_device(request);
  job.training.precision = precision.value_or(job.backend().default_precision());
  job.backend().require(job.training.precision);
  job.idle_flags = idle_training_flags(arguments, job.model, job.training);
  if (job.backend().device().kind != "gpu" &&
      (arguments.has("gpu_indices") || request.memory_fraction > 0)) {
    job.idle_flags.emplace_back(
        "--gpu_indices and --gpu_memory_frac_for_testing have no effect on a CPU.");
  }
  return job;
}

}  // namespace cnnbench::cli
