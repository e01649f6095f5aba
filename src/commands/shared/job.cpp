#include "commands/shared/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "commands/shared/failure_output.h"
#include "commands/shared/file_rule.h"
#include "data/streamed/data_folder.h"
#include "device/rank_device.h"
#include "harness/benchmark.h"
#include "models/zoo.h"
#include "report/run_text.h"
#include "text/words.h"

namespace cnnbench::commands {
namespace {

// A model with a flat input accepts any image that has the same number of values.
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

void require_image_input(const Model& model, const std::string& folder) {
  const Shape input = model.graph[kInputLayer].output;
  if (input.channels != 1 && input.channels != 3) {
    refuse("model {} takes an input of {}, and the images in {} need one with 1 or 3 channels",
           quote(model.name), to_string(input), quote(folder));
  }
}

constexpr std::array kScalingNames = {"auto", "symmetric", "torchvision", "bytes"};

void set_normalisation(ImageScaling scaling, const Model& model, RealData& data) {
  constexpr float kByte = 255;
  const bool is_stated = scaling > ImageScaling::kSymmetric || model.graph.has_values();
  if (scaling == ImageScaling::kAuto) {
    scaling = model.is_from_pytorch ? ImageScaling::kTorchvision : ImageScaling::kSymmetric;
  }
  data.normalisation_name = is_stated ? kScalingNames[static_cast<int>(scaling)] : "";
  if (scaling == ImageScaling::kTorchvision) {
    data.normalisation = {{0.485F * kByte, 0.456F * kByte, 0.406F * kByte},
                          {0.229F * kByte, 0.224F * kByte, 0.225F * kByte}};
  } else {
    data.normalisation = scaling == ImageScaling::kBytes
                             ? Normalisation::alike(0, 1)
                             : Normalisation::alike(kByte / 2, kByte / 2);
  }
}

// A small data set stays on the device, unless the host must distort it or take it in order.
void attach_data(const JobOptions& options, const DataFolder& folder, Job& job) {
  RealData& data = job.data;
  data = {.folder = folder.path(), .name = job.model.data_name, .settings = options.stream};
  const std::optional<DataSet>& resident = folder.resident();
  if (resident) {
    require_data_suits(*resident, job.model);
    if (options.scaling != ImageScaling::kAuto) {
      refuse(
          "--normalization is for TFRecords and folders of images, and {} is scaled by its own "
          "mean and deviation",
          resident->name);
    }
    data.name = resident->name;
    data.normalisation = Normalisation::alike(resident->train->mean, resident->train->deviation);
    data.settings = {.distortions = data.settings.distortions && data.name == "cifar10",
                     .datasets_num_private_threads = data.settings.datasets_num_private_threads};
  } else {
    require_image_input(job.model, folder.path());
    set_normalisation(options.scaling, job.model, data);
  }
  const bool evaluates = times_validation_images(options.mode);
  if (resident || evaluates || options.mode == Mode::kTrainingWithEvaluation) {
    data.validation = folder.open(Split::kValidation, job.model.classes());
  }
  data.stream = evaluates ? data.validation : folder.open(Split::kTraining, job.model.classes());
  job.training.input.epoch_images = data.stream->count();
  if (resident && !evaluates && !data.settings.distortions) {
    job.training.input.images = resident->train;
  } else {
    job.training.input.stream = data.normalisation;
  }
}

Words zoo_names() {
  static const std::vector<Model> models = zoo::all_models();
  std::set<std::string> names;
  std::ranges::transform(models, std::inserter(names, names.end()), &Model::name);
  return {names.begin(), names.end()};
}

}  // namespace

Flag offering_models(Flag flag) {
  flag.completions = zoo_names;
  flag.completes_files = true;
  return flag;
}

Flag image_size_flag(int& size) {
  constexpr int kMaxImageSize = 16384;
  return number_flag("image_size", size, 0, kMaxImageSize, "rescale a model that pools globally");
}

Flags model_flags(JobOptions& options) {
  Training& training = options.training;
  const Flag data_name = text_flag("data_name", options.data_name, "NAME",
                                   "imagenet, cifar10 or mnist, where a name has several");
  return group(
      "Model",
      {offering_models(text_flag("model", options.model, "NAME",
                                 "a model of the zoo, FILE.json or FILE.onnx; default trivial")),
       may_be_empty(offering({"imagenet", "cifar10", "mnist"}, data_name)),
       number_flag("batch_size", training.batch_size, 0, kMaxBatchSize,
                   "images a device; default or 0: the model's own"),
       boolean_flag("forward_only", training.forward_only,
                    "inference, with running statistics and no dropout"),
       rare(image_size_flag(options.image_size)),
       rare(choice_flag("normalization", options.scaling,
                        {kScalingNames.begin(), kScalingNames.end()},
                        "of decoded images; auto is torchvision for PyTorch's ONNX")),
       may_be_empty(path_flag("data_dir", options.data_dir, "FOLDER",
                              "TFRecords, images, CIFAR-10 or MNIST; default: synthetic"))});
}

Flags stream_flags(StreamSettings& stream) {
  return {rare(boolean_flag("distortions", stream.distortions,
                            "distort colours, or shift and flip CIFAR-10")),
          rare(number_flag("datasets_num_private_threads", stream.datasets_num_private_threads, 0,
                           1024, "decoding threads; default: one a CPU")),
          rare(boolean_flag("datasets_use_caching", stream.datasets_use_caching,
                            "keep what was read in memory")),
          rare(boolean_flag("datasets_repeat_cached_sample", stream.datasets_repeat_cached_sample,
                            "decode one image again and again, with no disk"))};
}

Flag label_flag(std::string& label) {
  Flag flag = text_flag("label", label, "NAME", "names this machine in place of its host name");
  flag.store = [&label](const std::string& text) { label_failure(label = text); };
  return flag;
}

Flags step_flags(StepOptions& options) {
  return {
      number_flag("num_batches", options.num_batches, 1, kMaxBatches, "timed steps; default 100"),
      number_flag("num_epochs", options.num_epochs, 0, 1e6, "or as many as make this many epochs"),
      number_flag("num_warmup_batches", options.num_warmup_batches, 0, kMaxBatches,
                  "steps before those; default 10")};
}

int64_t timed_batches(const StepOptions& options, const Training& training, int64_t fallback) {
  const double epochs = options.num_epochs;
  if (epochs == 0) {
    return options.num_batches.value_or(fallback);
  }
  if (options.num_batches) {
    refuse("--num_batches and --num_epochs both set the run's length: give one of them");
  }
  const double images = std::floor(epochs * training.input.epoch_images);
  const double batches = std::max(std::ceil(images / training.global_batch_size()), 1.0);
  if (batches > kMaxBatches) {
    refuse("--num_epochs={} at batch {} is more than the limit of {} steps", epochs,
           training.global_batch_size(), with_commas(kMaxBatches));
  }
  return static_cast<int64_t>(batches);
}

Job read_job(const JobOptions& options, const std::string& default_model) {
  // The members are not set in braces, because g++ 12 would destroy some twice on an exception.
  Job job;
  std::optional<DataFolder> folder;
  std::string data_name = options.data_name;
  if (!options.data_dir.path.empty()) {
    require_kept(folder.emplace(options.data_dir.path).files(), "the files of --data_dir");
    if (const std::optional<DataSet>& resident = folder->resident();
        resident && data_name.empty()) {
      data_name = resident->name;
    }
  }
  job.model = zoo::find_model(options.model.empty() ? default_model : options.model, data_name,
                              options.image_size);
  require_kept(job.model.data_files, "the files of --model");
  job.training = read_training(options.training, job.model);
  job.training.forward_only |= times_validation_images(options.mode);
  if (folder) {
    attach_data(options, *folder, job);
  }
  return job;
}

Job open_job(const JobOptions& options, ProcessGroup& process_group) {
  const DeviceOptions& device = options.device;
  Job job = read_job(options);
  const std::optional<Precision> precision = asked_precision(device);
  job.device = process_group.size() > 1
                   ? choose_rank_device(process_group, device.request, named_gpus(device))
                   : choose_device(single_device_request(device));
  job.training.replica = process_group.rank();
  job.training.replicas = process_group.size();
  job.process_group = &process_group;
  job.training.precision = choose_precision(job.backend(), precision);
  job.idle_flags =
      idle_training_flags(options.training.optimizer.settings, job.model, job.training.precision);
  if (options.stream.distortions && job.data.name == "mnist" && job.training.input.images) {
    job.idle_flags.emplace_back("--distortions has no effect on MNIST's format.");
  }
  if (!job.backend().device().is_gpu() &&
      (!device.gpu_indices.empty() || device.request.memory_fraction > 0)) {
    job.idle_flags.emplace_back(
        "--gpu_indices and --gpu_memory_frac_for_testing have no effect on a CPU.");
  }
  return job;
}

Words model_notes(const Job& job) {
  Words notes = job.training.forward_only ? Words() : job.model.notes;
  const auto& [mean, deviation] = job.data.normalisation;
  if (job.training.input.stream &&
      (job.model.graph.has_values() || !job.data.normalisation_name.empty())) {
    const std::string& name = job.data.normalisation_name;
    notes.push_back(fmt::format("The network sees each byte less {:g}, divided by {:g} ({}).",
                                fmt::join(mean, ", "), fmt::join(deviation, ", "),
                                name.empty() ? "the data set's own" : "--normalization=" + name));
  }
  return notes;
}

Json config_json(const Job& job, const std::string& layout) {
  return {{"model", job.model.name},
          {"batch_size", job.training.batch_size},
          {"precision", to_string(job.training.precision)},
          {"data_format", layout}};
}

std::string processor_text(const Backend& backend) {
  return report::processor_text(device_record(backend.device()), backend.device().threads);
}

}  // namespace cnnbench::commands
