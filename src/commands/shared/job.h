#pragma once

#include "commands/shared/device_options.h"
#include "commands/shared/output.h"
#include "commands/shared/training_options.h"
#include "data/streamed/data_folder.h"
#include "distributed/process_group.h"
#include "harness/benchmark.h"
#include "harness/checkpoint/checkpoint.h"
#include "harness/steps/real_data.h"
#include "os/progress_line.h"
#include "os/terminal.h"

// A job is a model, its data and its training on a device. Most commands start with one.
namespace cnnbench::commands {

constexpr double kMinDurationSeconds = 0.001;

// The enumerators are in the order of the choices of --normalization.
enum class ImageScaling { kAuto, kSymmetric, kTorchvision, kBytes, kUnit };

struct JobOptions {
  std::string model{};
  std::string data_name{};
  ImageSize image_size{};
  NamedPath data_dir{};
  NamedPath class_names{};
  ImageScaling scaling = ImageScaling::kAuto;
  Training training = unset_training();
  DeviceOptions device{};
  StreamSettings stream{};
  Mode mode = Mode::kBenchmark;
};

constexpr std::array kScalingNames = {"auto", "symmetric", "torchvision", "bytes", "unit"};

// A shell offers the models of the zoo, and files, as the flag's value.
Flag offering_models(Flag flag);

// Reads "N" or "HxW".
ImageSize read_image_size(const std::string& text);
Flag image_size_flag(ImageSize& size);
Flags model_flags(JobOptions& options);

// The flags of the pipeline that streams real data.
Flags stream_flags(StreamSettings& stream);

Flag label_flag(std::string& label);

struct StepOptions {
  std::optional<int64_t> num_batches{};
  double num_epochs = 0;
  std::optional<int64_t> num_warmup_batches{};
  double duration_seconds = 0;
};

Flags step_flags(StepOptions& options);

// Only the benchmark and `sweep` take these two.
Flag run_duration_flag(StepOptions& options);
Flag latency_flag(Training& training);

// Refuses more than one of --num_batches, --num_epochs and --duration.
void require_one_length(const StepOptions& options);

// Refuses --latency with --noforward_only among the `given` flags, or on several devices.
void require_latency_suits(const Training& training, const Words& given, int64_t devices);

// Returns the number of timed steps, from --num_batches or --num_epochs. The epochs count from the
// start of a resumed training, so no step may be left. With --duration, it returns the most steps
// that a run may take.
int64_t timed_batches(const StepOptions& options, const Training& training, int64_t fallback);

struct Job {
  Model model;
  Training training;
  ChosenDevice device;
  std::vector<std::string> idle_flags{};  // a sentence for each given flag that has no effect
  RealData data{};                        // empty without --data_dir
  ProcessGroup* process_group = &single_process();
  std::optional<DataFolder> folder{};
  Provenance provenance{};  // what its checkpoints say of its data
  Words data_notes{};

  Backend& backend() const { return *device.backend; }
};

// A job is made in three stages, between which a command may find the checkpoint that it starts
// from. The first reads the model and the training settings except the precision, and finds the
// data.
Job read_model(const JobOptions& options, const std::string& default_model = "trivial");
// `start` is that checkpoint, or null.
void attach_data(const JobOptions& options, const Checkpoint* start, Job& job);
// All ranks must call this, and each gets its own device.
void open_device(const JobOptions& options, ProcessGroup& process_group, Job& job);

// These do the first two stages, or all three, with no checkpoint.
Job read_job(const JobOptions& options, const std::string& default_model = "trivial");
Job open_job(const JobOptions& options);

// Whether SIGINT or SIGTERM has come since os::catch_interrupts.
inline bool was_interrupted() {
  return os::interrupt_signal() != 0;
}

// Returns what the user should know of an imported model and its images.
Words model_notes(const Job& job);

// The "config" member of the JSON of `check` and `plan`.
Json config_json(const Job& job, const std::string& layout);

// The back end's device as a run's header describes it.
std::string processor_text(const Backend& backend);

}  // namespace cnnbench::commands
