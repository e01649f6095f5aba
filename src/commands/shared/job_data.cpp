#include "commands/shared/job.h"
#include "text/words.h"

// Gives a job its data, and decides how images are labelled and scaled. Neither is ever guessed for
// an accuracy.
namespace cnnbench::commands {
namespace {

constexpr const char* kSynthetic = "synthetic";

// A model with a flat input accepts any image that has the same number of values.
void require_data_suits(const DataSet& data, const Model& model) {
  const Shape image{data.train->height, data.train->width, data.train->channels};
  const Shape input = model.graph[kInputLayer].output;
  if (input != image && input != Shape{.channels = image.size()}) {
    refuse("model {} takes an input of {}, and the images in {} are {}", quote(model.name),
           to_string(input), quote(data.folder), to_string(image));
  }
  if (model.graph.is_classifier() && data.classes > model.graph.classes()) {
    refuse("model {} has {} classes, and the labels in {} go up to {}", quote(model.name),
           model.graph.classes(), quote(data.folder), data.classes - 1);
  }
}

void require_image_input(const Model& model, const std::string& folder) {
  const Shape input = model.graph[kInputLayer].output;
  if (input.channels != 1 && input.channels != 3) {
    refuse("model {} takes an input of {}, and the images in {} need one with 1 or 3 channels",
           quote(model.name), to_string(input), quote(folder));
  }
}

Normalisation normalisation_of(ImageScaling scaling) {
  constexpr float kByte = 255;
  if (scaling == ImageScaling::kTorchvision) {
    return {{0.485F * kByte, 0.456F * kByte, 0.406F * kByte},
            {0.229F * kByte, 0.224F * kByte, 0.225F * kByte}};
  }
  return scaling == ImageScaling::kSymmetric
             ? Normalisation::alike(kByte / 2, kByte / 2)
             : Normalisation::alike(0, scaling == ImageScaling::kUnit ? kByte : 1);
}

// The checkpoint decides, or else the flag, the type of the model's input, or the default of the
// data.
void set_normalisation(ImageScaling asked, const Checkpoint* start,
                       const std::optional<DataSet>& resident, Job& job) {
  const Model& model = job.model;
  RealData& data = job.data;
  ImageScaling scaling =
      asked == ImageScaling::kAuto && model.takes_bytes ? ImageScaling::kBytes : asked;
  if (start != nullptr && start->provenance.normalisation) {
    data.normalisation = *start->provenance.normalisation;
    data.normalisation_name = start->provenance.normalisation_name;
    if (asked != ImageScaling::kAuto && normalisation_of(asked) != data.normalisation) {
      refuse("{} was trained with another --normalization, which it stores: leave that flag out",
             quote(start->path));
    }
  } else if (resident && scaling == ImageScaling::kAuto) {
    // A checkpoint of format 1 was trained with the data set's own.
    if (model.graph.has_values() && model.graph.is_classifier() &&
        (start == nullptr || !start->provenance.data.empty())) {
      refuse(
          "an ONNX file does not say how its images were scaled: for {}, give --normalization=unit "
          "(byte / 255), bytes, symmetric or torchvision",
          resident->name);
    }
    data.normalisation = Normalisation::alike(resident->train->mean, resident->train->deviation);
  } else {
    const bool is_stated =
        scaling > ImageScaling::kSymmetric || model.graph.has_values() || resident;
    if (scaling == ImageScaling::kAuto) {
      scaling = model.is_from_pytorch ? ImageScaling::kTorchvision : ImageScaling::kSymmetric;
    }
    data.normalisation = normalisation_of(scaling);
    data.normalisation_name = is_stated ? kScalingNames.at(static_cast<size_t>(scaling)) : "";
  }
}

ClassNames class_names_of(const JobOptions& options, const Checkpoint* start, Job& job) {
  const DataFolder& folder = job.folder.value();
  const Model& model = job.model;
  if (!model.graph.is_classifier()) {
    return {};
  }
  ClassNames stored = start != nullptr ? start->provenance.class_names : ClassNames();
  if (const std::string& path = options.class_names.path; !path.empty()) {
    if (folder.class_folder().empty()) {
      refuse("--class_names names folders of images, and {} has its own labels",
             quote(folder.path()));
    }
    ClassNames given = read_class_names(path, model.graph.classes());
    if (!stored.empty() && stored != given) {
      refuse(
          "{} was trained with other classes than those of {}, and stores them: leave out "
          "--class_names",
          quote(start->path), quote(path));
    }
    return given;
  }
  if (!stored.empty() || folder.class_folder().empty()) {
    return stored;
  }
  // A checkpoint of format 1 took its labels from the training folder.
  const bool is_trained_here = start != nullptr
                                   ? start->provenance.data.empty() && folder.has_training_folder()
                                   : !model.graph.has_values();
  const bool gives_accuracy =
      options.mode == Mode::kEvaluation || (options.mode == Mode::kTrainingWithEvaluation &&
                                            (start == nullptr || model.graph.has_values()));
  const ClassNames found = classes_in(folder.class_folder());
  if (job.training.forward_only && !gives_accuracy && !is_trained_here &&
      std::ssize(found) != model.graph.classes()) {
    job.data_notes.emplace_back(
        "The folders' labels are not known without --class_names, so the accuracy in the step "
        "lines means nothing.");
  }
  return number_classes(found, folder.class_folder(), model.graph.classes(),
                        gives_accuracy && !is_trained_here);
}

void require_no_accuracy(const JobOptions& options, const Model& model) {
  const bool evaluates =
      times_validation_images(options.mode) || options.mode == Mode::kTrainingWithEvaluation;
  if (evaluates || !options.class_names.path.empty()) {
    refuse("model {} is no classifier, so it has no {}", quote(model.name),
           evaluates ? "accuracy to evaluate: --forward_only times its inference"
                     : "use for --class_names");
  }
}

// Format 1 shows real data only by its place in a stream.
void require_same_data(const Checkpoint& start, const std::string& kind, const JobOptions& options,
                       const Training& training) {
  const std::string& stored = start.provenance.data;
  const bool was_real =
      stored.empty() ? start.place.group > 0 || start.place.offset > 0 : stored != kSynthetic;
  if (was_real && kind == kSynthetic &&
      (!training.forward_only || options.mode == Mode::kEvaluation)) {
    refuse("{} was trained on real data, and without --data_dir this run would {} noise",
           quote(start.path), training.forward_only ? "evaluate on" : "train it on");
  }
  if (was_real && !stored.empty() && kind != stored &&
      (!training.forward_only ||
       (options.mode == Mode::kEvaluation && options.class_names.path.empty()))) {
    refuse("{} was trained on {}, and --data_dir holds {}, whose labels may mean other classes{}",
           quote(start.path), stored, kind,
           kind == "folders" && training.forward_only ? ": give --class_names" : "");
  }
}

}  // namespace

// A small data set stays on the device, unless the host must distort it or take it in order, or
// --latency must time its copies.
void attach_data(const JobOptions& options, const Checkpoint* start, Job& job) {
  const bool is_classifier = job.model.graph.is_classifier();
  if (!is_classifier) {
    require_no_accuracy(options, job.model);
  }
  job.provenance.data = job.folder ? job.folder->kind() : kSynthetic;
  if (start != nullptr) {
    require_same_data(*start, job.provenance.data, options, job.training);
  }
  if (!job.folder) {
    if (!options.class_names.path.empty()) {
      refuse("--class_names needs --data_dir");
    }
    return;
  }
  const os::ProgressLine progress("Listing the images");
  const DataFolder& folder = *job.folder;
  RealData& data = job.data;
  data = {.folder = folder.path(),
          .name = job.model.data_name,
          .settings = options.stream,
          .kind = job.provenance.data};
  const std::optional<DataSet>& resident = folder.resident();
  if (resident) {
    require_data_suits(*resident, job.model);
    data.name = resident->name;
    data.settings.distortions &= data.name == "cifar10";
    data.settings.datasets_use_caching = data.settings.datasets_repeat_cached_sample = false;
  } else {
    require_image_input(job.model, folder.path());
  }
  if (folder.is_one_split() && options.mode == Mode::kTrainingWithEvaluation) {
    refuse("{} has one set of images, and evaluating during training needs train and val folders",
           quote(folder.path()));
  }
  set_normalisation(options.scaling, start, resident, job);
  job.provenance = {job.provenance.data, class_names_of(options, start, job),
                    data.normalisation_name, data.normalisation};

  const auto open = [&](Split split) {
    OpenedSplit opened = folder.open(split, job.model.graph.classes(), job.provenance.class_names);
    if (!opened.note.empty()) {
      job.data_notes.push_back(opened.note);
    }
    return opened;
  };
  const bool evaluates = times_validation_images(options.mode);
  if ((resident && is_classifier) || evaluates || options.mode == Mode::kTrainingWithEvaluation) {
    const OpenedSplit validation = open(Split::kValidation);
    data.validation = validation.source;
    data.unread_validation_images = validation.unread_images;
  }
  data.stream = evaluates ? data.validation : open(Split::kTraining).source;
  Input& input = job.training.input;
  input.epoch_images = data.stream->count();
  if (resident && !evaluates && !data.settings.distortions && !job.training.latency) {
    input.images = resident->train;
    input.images_normalisation = data.normalisation;
  } else {
    input.stream = data.normalisation;
  }
}

}  // namespace cnnbench::commands
