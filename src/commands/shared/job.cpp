#include "commands/shared/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "commands/shared/failure_output.h"
#include "commands/shared/file_rule.h"
#include "device/rank_device.h"
#include "harness/benchmark.h"
#include "models/zoo.h"
#include "report/run_text.h"
#include "text/words.h"

namespace cnnbench::commands {
namespace {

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

ImageSize read_image_size(const std::string& text) {
  constexpr int kMaxSide = 16384;
  const Words sides = split(lower_case(text), 'x');
  const auto side = [&](const std::string& part) {
    return static_cast<int>(
        cli::read_integer("image_size", part, sides.size() == 2 ? 1 : 0, kMaxSide));
  };
  if (sides.size() == 2 && cli::number_in(sides[0]) && cli::number_in(sides[1])) {
    return {side(sides[0]), side(sides[1])};
  }
  if (!cli::number_in(text)) {
    refuse("--image_size takes N or HEIGHTxWIDTH, such as 480x640, not {}", quote(text));
  }
  return {side(text), side(text)};
}

Flag image_size_flag(ImageSize& size) {
  return cli::value_flag("image_size", size, "HxW", "or N for a square; default: the model's own",
                         read_image_size);
}

Flags model_flags(JobOptions& options) {
  Training& training = options.training;
  const Flag data_name = text_flag("data_name", options.data_name, "NAME",
                                   "imagenet, cifar10, mnist or coco, where a name has several");
  return group(
      "Model",
      {offering_models(text_flag("model", options.model, "NAME",
                                 "a model of the zoo, FILE.json or FILE.onnx; default trivial")),
       may_be_empty(offering({"imagenet", "cifar10", "mnist", "coco", "custom"}, data_name)),
       number_flag("batch_size", training.batch_size, 0, kMaxBatchSize,
                   "images a device; default or 0: the model's own"),
       boolean_flag("forward_only", training.forward_only,
                    "inference, with running statistics and no dropout"),
       image_size_flag(options.image_size),
       rare(choice_flag("normalization", options.scaling,
                        {kScalingNames.begin(), kScalingNames.end()},
                        "of decoded images; auto is torchvision for PyTorch's ONNX")),
       rare(path_flag("class_names", options.class_names, "FILE",
                      "the folders' names, one a line, in the order of the model's outputs")),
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

Flag run_duration_flag(StepOptions& options) {
  return cli::duration_flag(options.duration_seconds, kMinDurationSeconds,
                            "time for so long, as 10s or 5m, in place of --num_batches");
}

Flag latency_flag(Training& training) {
  return boolean_flag("latency", training.latency,
                      "inference with one batch in flight, timed from host to host");
}

void require_one_length(const StepOptions& options) {
  Words given;
  for (const auto& [flag, is_given] : {std::pair{"--num_batches", options.num_batches.has_value()},
                                       {"--num_epochs", options.num_epochs > 0},
                                       {"--duration", options.duration_seconds > 0}}) {
    if (is_given) {
      given.emplace_back(flag);
    }
  }
  if (given.size() > 1) {
    refuse("{} and {} both set the run's length: give one of them", given[0], given[1]);
  }
}

void require_latency_suits(const Training& training, const Words& given, int64_t devices) {
  if (training.latency && std::ranges::count(given, "--forward_only=false") > 0) {
    refuse("--latency times inference, so it does not go with --forward_only=false");
  }
  if (training.latency && devices > 1) {
    refuse("--latency times one device, and this job has {}: run it on each with --device=gpu:N",
           devices);
  }
}

int64_t timed_batches(const StepOptions& options, const Training& training, int64_t fallback) {
  require_one_length(options);
  const double epochs = options.num_epochs;
  if (epochs == 0) {
    return options.duration_seconds > 0 ? kMaxBatches : options.num_batches.value_or(fallback);
  }
  const double images = std::floor(epochs * training.input.epoch_images);
  const auto done = static_cast<double>(training.start.images);
  const double batches =
      std::max(std::ceil((images - done) / training.global_batch_size()), done > 0 ? 0.0 : 1.0);
  if (batches > kMaxBatches) {
    refuse("--num_epochs={} at batch {} is more than the limit of {} steps", epochs,
           training.global_batch_size(), with_commas(kMaxBatches));
  }
  return static_cast<int64_t>(batches);
}

Job read_model(const JobOptions& options, const std::string& default_model) {
  const os::ProgressLine progress("Reading the model and finding its data");
  // The members are not set in braces, because g++ 12 would destroy some twice on an exception.
  Job job;
  std::string data_name = options.data_name;
  if (!options.data_dir.path.empty()) {
    require_kept(job.folder.emplace(options.data_dir.path).files(), "the files of --data_dir");
    if (const std::optional<DataSet>& resident = job.folder->resident();
        resident && data_name.empty()) {
      data_name = resident->name;
    }
  }
  job.model = zoo::find_model(options.model.empty() ? default_model : options.model, data_name,
                              options.image_size);
  require_kept(job.model.data_files, "the files of --model");
  if (job.folder && job.model.graph.is_classifier()) {
    job.folder->require_classes();
  }
  job.training = read_training(options.training, job.model);
  job.training.forward_only |= job.training.latency || times_validation_images(options.mode);
  return job;
}

Job read_job(const JobOptions& options, const std::string& default_model) {
  Job job = read_model(options, default_model);
  attach_data(options, nullptr, job);
  return job;
}

Job open_job(const JobOptions& options) {
  Job job = read_job(options);
  open_device(options, single_process(), job);
  return job;
}

void open_device(const JobOptions& options, ProcessGroup& process_group, Job& job) {
  const os::ProgressLine progress("Opening the device");
  const DeviceOptions& device = options.device;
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
}

Words model_notes(const Job& job) {
  Words notes = job.model.notes;
  if (!job.training.forward_only && !job.model.training_note.empty()) {
    notes.push_back(job.model.training_note);
  }
  std::ranges::copy(job.data_notes, std::back_inserter(notes));
  const auto& [mean, deviation] = job.data.normalisation;
  if (job.training.input.is_real() &&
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
