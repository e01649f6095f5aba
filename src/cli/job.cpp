#include "cli/job.h"

#include <algorithm>

#include "error/error.h"
#include "models/zoo.h"

namespace cnnbench::cli {
namespace {

template <class Enum, size_t kCount>
Enum named(const std::array<const char*, kCount>& names, const std::string& name) {
  return static_cast<Enum>(std::find(names.begin(), names.end(), name) - names.begin());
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

Training read_training(const Arguments& arguments, const Model& model) {
  Training training{.learning_rate = model.learning_rate, .epoch_images = model.epoch_images()};
  const int64_t batch_size = arguments.integer("batch_size").value_or(0);
  training.batch_size = batch_size > 0 ? batch_size : model.default_batch_size;
  training.forward_only = arguments.is_on("forward_only");
  training.seed = arguments.integer("tf_random_seed").value_or(training.seed);
  training.optimizer =
      named<Optimizer>(kOptimizerNames, arguments.text("optimizer").value_or("sgd"));
  training.momentum = arguments.number("momentum").value_or(training.momentum);
  training.weight_decay = arguments.number("weight_decay").value_or(training.weight_decay);
  if (const std::optional<double> rate = arguments.number("init_learning_rate")) {
    training.learning_rate = {.rates = {*rate}};
  }
  return training;
}

}  // namespace

FlagGroup model_flags() {
  return {
      "Model",
      {text_flag("model", "NAME", "a model of the zoo, or FILE.json; default trivial"),
       text_flag("data_name", "NAME", "imagenet, cifar10 or mnist, where a name has several"),
       integer_flag("batch_size", 0, kMaxBatchSize, "images a step; default or 0: the model's own"),
       boolean_flag("forward_only", "inference, with running statistics and no dropout")}};
}

FlagGroup device_flags() {
  return {
      "Device",
      {text_flag("device", "NAME", "auto, gpu, gpu:N, cpu or reference; default auto"),
       choice_flag("precision", {"fp32", "tf32", "fp16", "bf16"},
                   "default tf32 where the card has it"),
       boolean_flag("use_fp16", "the same as --precision=fp16"),
       integer_flag("num_intra_threads", 0, 1024, "CPU threads; default or 0: one a usable core")}};
}

FlagGroup training_flags() {
  return {
      "Training",
      {choice_flag("optimizer", {kOptimizerNames.begin(), kOptimizerNames.end()}, "default sgd"),
       number_flag("init_learning_rate", 0, 1e6, "default: the model's own schedule"),
       number_flag("momentum", 0, 1, "Nesterov's; default 0.9"),
       number_flag("weight_decay", 0, 1e3, "default 4e-5"),
       integer_flag("tf_random_seed", 0, 0x1p53, "seeds weights, data and dropout; default 1234")}};
}

Job open_job(const Arguments& arguments) {
  Job job{.model = zoo::find_model(arguments.text("model").value_or("trivial"),
                                   arguments.text("data_name").value_or(""))};
  job.training = read_training(arguments, job.model);
  const std::optional<Precision> precision = asked_precision(arguments);
  DeviceRequest request = parse_device(arguments.text("device").value_or("auto"));
  request.threads = static_cast<int>(arguments.integer("num_intra_threads").value_or(0));
  request.card = arguments.text("card").value_or("");
  job.device = choose_device(request);
  job.training.precision = precision.value_or(job.backend().default_precision());
  job.backend().require(job.training.precision);
  return job;
}

}  // namespace cnnbench::cli
