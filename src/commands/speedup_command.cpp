#include "commands/commands.h"
#include "commands/shared/job.h"
#include "commands/shared/run_progress.h"
#include "harness/stages.h"
#include "plan/autoencoder.h"
#include "report/speedup_text.h"
#include "text/words.h"

namespace cnnbench::commands {
namespace {

using analysis::kBaseline;
using analysis::kDevice;
using analysis::Side;

constexpr int64_t kShortRunBatches = 10;
constexpr int64_t kShortRunWarmupBatches = 2;

// The enumerators are in the order of the choices of --table.
enum class TableKind { kLayers, kStages };

struct SpeedupOptions {
  Words files;
  JobOptions job;
  StepOptions steps;
  std::string baseline;
  std::optional<Precision> baseline_precision;
  std::optional<TableKind> table;
  double pretrain_learning_rate = 0.3;
  Words run_flags;  // the flags above that the user gave
  NamedPath markdown;
  NamedPath csv;
  NamedPath json;
};

bool names_json_file(const std::string& text) {
  return lower_case(text).ends_with(".json");
}

// Returns the file that each side is read from. It is empty for a side that is to be measured.
std::array<std::string, 2> side_files(const SpeedupOptions& options) {
  const Words& files = options.files;
  if (files.empty()) {
    return {names_json_file(options.baseline) ? options.baseline : "", ""};
  }
  if (files.size() > 2) {
    refuse("speedup takes at most two files, the baseline's and the device's, not {}",
           files.size());
  }
  if (!options.baseline.empty()) {
    refuse("--baseline and the file {} are both the baseline: give one of them", quote(files[0]));
  }
  if (files.size() == 2 && !options.run_flags.empty()) {
    refuse("{} has no effect where both sides come from files: leave it out",
           split(options.run_flags[0], '=')[0]);
  }
  return {files[0], files.size() == 2 ? files[1] : ""};
}

// With a table on standard output, the text moves to standard error.
void write_tables(const SpeedupOptions& options, const analysis::Speedup& speedup) {
  write_output(options.json, analysis::speedup_json_text(speedup));
  write_output(options.markdown, report::speedup_markdown(speedup));
  write_output(options.csv, report::speedup_csv(speedup));
  const NamedPaths tables = {options.json, options.markdown, options.csv};
  print_to(std::ranges::count(tables, "-", &NamedPath::path) > 0 ? stderr : stdout,
           report::speedup_text(speedup));
}

// The device and precision of one side. If the device has no back end, the side is not measured.
struct SideDevice {
  ChosenDevice device{};
  Precision precision = Precision::kFp32;
};

SideDevice side_device(ChosenDevice device, std::optional<Precision> asked) {
  const Precision precision = choose_precision(*device.backend, asked);
  return {std::move(device), precision};
}

SideDevice open_baseline(const SpeedupOptions& options, int threads) {
  const std::string name = options.baseline.empty() ? "cpu" : options.baseline;
  if (lower_case(name) == "none") {
    return {};
  }
  DeviceRequest request;
  try {
    request = parse_device(name);
  } catch (const Error&) {
    refuse("--baseline must be cpu, gpu, gpu:N, reference, none or FILE.json, not {}", quote(name));
  }
  request.threads = threads;
  return side_device(choose_device(request), options.baseline_precision);
}

bool wants_stages(const SpeedupOptions& options, const Job& job, const Side& from_file) {
  const bool usual = from_file.empty() ? job.model.name == "mlp" && !job.training.forward_only
                                       : analysis::is_by_stage(from_file);
  const bool wanted = options.table ? options.table == TableKind::kStages : usual;
  if (wanted && (job.training.forward_only || pretrainable_layers(job.model.graph).empty())) {
    refuse(
        "a table by stage is of training a perceptron, whose hidden layers are dense with a bias "
        "and an activation; {} is not one",
        quote(job.model.name + (job.training.forward_only ? " with --forward_only" : "")));
  }
  return wanted;
}

// Opens the devices of the sides that come from no file.
std::array<SideDevice, 2> open_devices(const SpeedupOptions& options, bool has_baseline) {
  const std::optional<Precision> precision = asked_precision(options.job.device);
  const DeviceRequest request = single_device_request(options.job.device);
  SideDevice baseline = has_baseline ? SideDevice() : open_baseline(options, request.threads);
  ChosenDevice device = choose_device(request);
  const bool is_found = device.fallback.empty();
  if (!is_found && !has_baseline && !baseline.device.backend) {
    fail(Status::kDevice, "no NVIDIA GPU was found, so --baseline=none leaves nothing to run");
  }
  return {std::move(baseline), is_found ? side_device(std::move(device), precision) : SideDevice()};
}

// Runs one side. Before each stage, it checks that the work is the same as in `baseline`.
Side run_side(size_t side, const SideDevice& on, BenchmarkSettings settings, const Side& baseline,
              const auto& run_work) {
  os::ProgressLine progress;
  size_t stage = 0;
  std::string start = fmt::format("On the {}: ", analysis::kSideNames[side]);
  const auto show = [&](const std::string& activity) { progress.show(start + activity); };
  BenchmarkWatcher watcher{.interrupted = was_interrupted};
  watcher.set_up = [&](const record::Record& run) {
    if (stage < baseline.size()) {
      analysis::require_same_work(baseline[stage], run);
    }
    start = fmt::format("On the {}, stage {}: ", analysis::kSideNames[side], ++stage);
  };
  watcher.advanced = [&](const Advance& advance) { show_advance(progress, advance, start); };
  settings.prepare.progress = show;
  settings.training.precision = on.precision;
  settings.gpu = on.device.gpu.get();
  return run_work(*on.device.backend, settings, watcher);
}

// Measures the sides that come from no file, and returns the notes.
Words measure_sides(const SpeedupOptions& options, std::array<Side, 2>& sides) {
  const Job job = read_job(options.job, "mlp");
  const bool by_stage = wants_stages(options, job, sides[kBaseline]);
  const auto run_work = [&](Backend& backend, const auto& settings, const auto& watcher) {
    return by_stage
               ? run_stages(backend, job.model, settings, options.pretrain_learning_rate, watcher)
               : Side{run_benchmark(backend, job.model, settings, watcher)};
  };
  const BenchmarkSettings settings{
      .training = job.training,
      .num_batches = timed_batches(options.steps, job.training, kShortRunBatches),
      .num_warmup_batches = options.steps.num_warmup_batches,
      .time_layers = !by_stage,
      .default_warmup_batches = kShortRunWarmupBatches,
      .data = job.data};
  const std::array<SideDevice, 2> side_devices = open_devices(options, !sides[kBaseline].empty());
  Words notes = {"No NVIDIA GPU was found, so the device's column is empty."};
  if (side_devices[kDevice].device.backend) {
    notes = idle_training_flags(options.job.training.optimizer.settings, job.model,
                                side_devices[kDevice].precision);
  }
  os::catch_interrupts();
  // The device goes first: it is more likely to fail, and it finishes sooner.
  for (const size_t side : {kDevice, kBaseline}) {
    if (side_devices[side].device.backend && !was_interrupted()) {
      Side runs = run_side(side, side_devices[side], settings, sides[kBaseline], run_work);
      sides[side] = runs.back().complete ? std::move(runs) : Side();
    }
  }
  if (was_interrupted()) {
    notes.emplace_back("Interrupted: a side that was not finished is left empty.");
  }
  return notes;
}

int run_speedup_command(const SpeedupOptions& options) {
  const std::array<std::string, 2> files = side_files(options);
  std::array<Side, 2> sides;
  for (const size_t side : {kBaseline, kDevice}) {
    sides[side] = files[side].empty() ? Side() : analysis::read_side(files[side], side);
  }
  const Words notes = files[kDevice].empty() ? measure_sides(options, sides) : Words();
  const int signal = os::interrupt_signal();
  if (sides[kBaseline].empty() && sides[kDevice].empty()) {
    print_to(stderr, "Interrupted before either side was finished.\n");
    return 128 + signal;
  }
  analysis::Speedup speedup = analysis::compare_sides(sides);
  speedup.notes.insert(speedup.notes.end(), notes.begin(), notes.end());
  write_tables(options, speedup);
  const Status status = speedup.agreement.verdict == "fail" ? Status::kFailed : Status::kSuccess;
  return signal != 0 ? 128 + signal : static_cast<int>(status);
}

Flags table_flags(SpeedupOptions& options) {
  Flag baseline = text_flag("baseline", options.baseline, "NAME",
                            "cpu, gpu, gpu:N, reference, none or FILE.json; default cpu");
  baseline.completes_files = true;
  Flags steps = step_flags(options.steps);
  bound_to(steps, &options.steps.num_batches).help = "timed steps of each stage; default 10";
  bound_to(steps, &options.steps.num_epochs).help = "or this many epochs; 150 is mlp's full run";
  bound_to(steps, &options.steps.num_warmup_batches).help = "steps before those; default 2";
  steps.push_back(number_flag("pretrain_learning_rate", options.pretrain_learning_rate, 0, 1e6,
                              "of pre-training's plain SGD; default 0.3"));
  const Flags sides = {offering({"cpu", "gpu", "reference", "none"}, baseline),
                       choice_flag("baseline_precision", options.baseline_precision,
                                   precision_choices(), "default: its own"),
                       choice_flag("table", options.table, {"layers", "stages"},
                                   "default stages for mlp, else layers")};
  return sides + steps;
}

}  // namespace

Command speedup_command() {
  const auto options = std::make_shared<SpeedupOptions>();
  JobOptions& job = options->job;
  Flags of_run = model_flags(job) + group("Table", table_flags(*options)) +
                 device_flags(job.device) + training_flags(job.training);
  bound_to(of_run, &job.model).help = "a model of the zoo, FILE.json or FILE.onnx; default mlp";
  const Flags outputs = {output_flag("markdown", options->markdown, "write the table as Markdown"),
                         output_flag("csv", options->csv, "write it as CSV"),
                         json_flag(options->json)};
  return with_tf_flags(
      {"speedup", "Times the same work on the CPU and the GPU, by layer or by stage of training.",
       listed_in(options->run_flags, of_run) + group("Output", outputs),
       [options] { return run_speedup_command(*options); }, "[BASELINE.json [DEVICE.json]]",
       &options->files});
}

}  // namespace cnnbench::commands
