#include <cstdio>
#include <filesystem>

#include "cli/command.h"
#include "cli/job.h"
#include "cli/output.h"
#include "error/error.h"
#include "plan/autoencoder.h"
#include "report/speedup_text.h"
#include "suite/stages.h"
#include "system/output_file.h"
#include "system/terminal.h"
#include "text/words.h"

namespace cnnbench::cli {
namespace {

using record::kBaseline;
using record::kDevice;
using record::Side;

constexpr int64_t kShortRunBatches = 10;
constexpr int64_t kShortRunWarmupBatches = 2;
constexpr double kPretrainingRate = 0.3;

bool names_json_file(const std::string& text) {
  return lower_case(text).ends_with(".json");
}

void refuse_flags_of_a_run(const Arguments& arguments) {
  for (const FlagGroup& group : speedup_command().groups) {
    for (const Flag& flag : group.flags) {
      if (group.title != "Output" && arguments.has(flag.name)) {
        refuse("--{} has no effect where both sides come from files: leave it out", flag.name);
      }
    }
  }
}

// The file that each side comes from. Empty for one that is measured here.
std::array<std::string, 2> side_files(const Arguments& arguments) {
  const std::vector<std::string>& files = arguments.operands;
  const std::string baseline = arguments.text("baseline").value_or("");
  if (files.empty()) {
    return {names_json_file(baseline) ? baseline : "", ""};
  }
  if (files.size() > 2) {
    refuse("speedup takes at most two files, the baseline's and the device's, not {}",
           files.size());
  }
  if (!baseline.empty()) {
    refuse("--baseline and the file {} are both the baseline: give one of them", quote(files[0]));
  }
  if (files.size() == 2) {
    refuse_flags_of_a_run(arguments);
  }
  return {files[0], files.size() == 2 ? files[1] : ""};
}

// Refuses outputs that cannot be written, or that would replace each other or an input.
void require_table_paths(const Arguments& arguments, const std::array<std::string, 2>& files) {
  std::map<std::filesystem::path, std::string> use_of_path;
  const auto is_first_use = [&](const std::string& path, const std::string& use) {
    std::error_code unreadable;
    const auto full =
        std::filesystem::weakly_canonical(std::filesystem::absolute(path, unreadable), unreadable);
    const auto [first, is_new] = use_of_path.emplace(full, use);
    return std::pair(is_new || full.empty(), first->second);
  };
  for (const std::string& input : {files[0], files[1], arguments.text("model").value_or("")}) {
    is_first_use(input, "an input");
  }
  for (const std::string flag : {"markdown", "csv", "json"}) {
    if (const std::optional<std::string> path = arguments.text(flag)) {
      if (const auto [is_first, use] = is_first_use(*path, "--" + flag); !is_first) {
        refuse("{} and --{} both name {}", use, flag, quote(*path));
      }
      // `--csv a.json b.json` takes a.json for the flag's value.
      if (flag != "json" && names_json_file(*path)) {
        refuse("--{0} would write to {1}: give --{0}=FILE, or --{0}=- to print it", flag,
               quote(*path));
      }
      if (*path != "-") {
        system::require_writable(*path);
      }
    }
  }
}

// With a table on standard output, the text moves to standard error.
void write_tables(const Arguments& arguments, const record::Speedup& speedup) {
  const Output standard_output{Arguments()};
  bool printed = false;
  for (const auto& [flag, render] : {std::pair{"json", &record::speedup_json_text},
                                     {"markdown", &report::speedup_markdown},
                                     {"csv", &report::speedup_csv}}) {
    if (const std::optional<std::string> path = arguments.text(flag); path == "-") {
      standard_output.print(render(speedup));
      printed = true;
    } else if (path) {
      system::write_file(*path, render(speedup));
    }
  }
  if (printed) {
    fmt::print(stderr, "{}", report::speedup_text(speedup));
  } else {
    standard_output.print(report::speedup_text(speedup));
  }
}

struct Contestant {
  std::unique_ptr<Backend> backend{};  // absent for a side that is not measured here
  Precision precision = Precision::kFp32;
  std::shared_ptr<const system::Gpu> gpu{};
};

Contestant contestant(ChosenDevice device, std::optional<Precision> asked) {
  const Precision precision = asked.value_or(device.backend->default_precision());
  device.backend->require(precision);
  return {std::move(device.backend), precision, device.gpu};
}

Contestant open_baseline(const Arguments& arguments, int threads) {
  const std::string name = arguments.text("baseline").value_or("cpu");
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
  const std::optional<std::string> precision = arguments.text("baseline_precision");
  return contestant(
      choose_device(request),
      precision ? std::optional(named<Precision>(kPrecisionNames, *precision)) : std::nullopt);
}

bool wants_stages(const Arguments& arguments, const Job& job, const Side& from_file) {
  const bool usual = from_file.empty() ? job.model.name == "mlp" && !job.training.forward_only
                                       : record::is_by_stage(from_file);
  const bool wanted = arguments.has("table") ? arguments.text("table") == "stages" : usual;
  if (wanted && (job.training.forward_only || pretrainable_layers(job.model.graph).empty())) {
    refuse(
        "a table by stage is of training a perceptron, whose hidden layers are dense with a bias "
        "and an activation; {} is not one",
        quote(job.model.name + (job.training.forward_only ? " with --forward_only" : "")));
  }
  return wanted;
}

// Measures the sides that come from no file.
class SpeedupRun {
 public:
  SpeedupRun(const Arguments& arguments, std::array<Side, 2>& sides)
      : arguments_(arguments),
        sides_(sides),
        job_(read_job(arguments, "mlp")),
        by_stage_(wants_stages(arguments, job_, sides[kBaseline])),
        settings_{.training = job_.training,
                  .num_batches = timed_batches(arguments, job_.training, kShortRunBatches),
                  .num_warmup_batches = arguments.integer("num_warmup_batches"),
                  .time_layers = !by_stage_,
                  .default_warmup_batches = kShortRunWarmupBatches,
                  .data = job_.data} {}

  // The device goes first: it is the likelier to fail, and the sooner done. Returns the notes.
  std::vector<std::string> measure() {
    open_devices();
    system::catch_interrupts();
    for (const size_t side : {kDevice, kBaseline}) {
      if (contestants_[side].backend && system::interrupt_signal() == 0) {
        Side runs = run_side(side);
        sides_[side] = runs.back().complete ? std::move(runs) : Side();
      }
    }
    if (system::interrupt_signal() != 0) {
      notes_.emplace_back("Interrupted: a side that was not finished is left empty.");
    }
    return notes_;
  }

 private:
  void open_devices() {
    const std::optional<Precision> precision = asked_precision(arguments_);
    const DeviceRequest request = read_device_request(arguments_);
    if (sides_[kBaseline].empty()) {
      contestants_[kBaseline] = open_baseline(arguments_, request.threads);
    }
    if (ChosenDevice device = choose_device(request); device.fallback.empty()) {
      contestants_[kDevice] = contestant(std::move(device), precision);
      Training training = job_.training;
      training.precision = contestants_[kDevice].precision;
      notes_ = idle_training_flags(arguments_, job_.model, training);
    } else if (sides_[kBaseline].empty() && !contestants_[kBaseline].backend) {
      fail(Status::kDevice, "no NVIDIA GPU was found, so --baseline=none leaves nothing to run");
    } else {
      notes_.emplace_back("No NVIDIA GPU was found, so the device's column is empty.");
    }
  }

  Side run_side(size_t side) {
    system::ProgressLine progress;
    size_t stage = 0;
    int64_t steps = 0;
    const auto show = [&](const std::string& activity) {
      progress.show(fmt::format("On the {}: {}", record::kSideNames[side], activity));
    };
    const BenchmarkWatcher watcher{
        .set_up =
            [&](const record::Record& run) {
              if (side == kDevice && stage < sides_[kBaseline].size()) {
                record::require_same_work(sides_[kBaseline][stage], run);
              }
              ++stage;
              steps = 0;
            },
        .stepped =
            [&](const StepResult&) {
              show(fmt::format("stage {}, step {} of {}", stage, ++steps, settings_.num_batches));
            },
        .interrupted = [] { return system::interrupt_signal() != 0; }};
    BenchmarkSettings settings = settings_;
    settings.prepare.progress = show;
    settings.training.precision = contestants_[side].precision;
    settings.gpu = contestants_[side].gpu.get();
    Backend& backend = *contestants_[side].backend;
    const double rate = arguments_.number("pretrain_learning_rate").value_or(kPretrainingRate);
    return by_stage_ ? run_stages(backend, job_.model, settings, rate, watcher)
                     : Side{run_benchmark(backend, job_.model, settings, watcher)};
  }

  const Arguments& arguments_;
  std::array<Side, 2>& sides_;
  Job job_;
  bool by_stage_;
  BenchmarkSettings settings_;
  std::array<Contestant, 2> contestants_;
  std::vector<std::string> notes_;
};

int run_speedup(const Arguments& arguments) {
  const std::array<std::string, 2> files = side_files(arguments);
  require_table_paths(arguments, files);
  std::array<Side, 2> sides;
  for (const size_t side : {kBaseline, kDevice}) {
    sides[side] = files[side].empty() ? Side() : record::read_side(files[side], side);
  }
  std::vector<std::string> notes;
  if (files[kDevice].empty()) {
    notes = SpeedupRun(arguments, sides).measure();
  }
  const int signal = system::interrupt_signal();
  if (sides[kBaseline].empty() && sides[kDevice].empty()) {
    fmt::print(stderr, "Interrupted before either side was finished.\n");
    return 128 + signal;
  }
  record::Speedup speedup = record::compare_sides(sides);
  speedup.notes.insert(speedup.notes.end(), notes.begin(), notes.end());
  write_tables(arguments, speedup);
  const Status status = speedup.agreement.verdict == "fail" ? Status::kFailed : Status::kSuccess;
  return signal != 0 ? 128 + signal : static_cast<int>(status);
}

}  // namespace

Command speedup_command() {
  FlagGroup model = model_flags();
  model.flags[0].help = "a model of the zoo, or FILE.json; default mlp";
  const FlagGroup table{
      "Table",
      {text_flag("baseline", "NAME", "cpu, gpu, gpu:N, reference, none or FILE.json; default cpu"),
       choice_flag("baseline_precision", {"fp32", "tf32", "fp16", "bf16"}, "default: its own"),
       choice_flag("table", {"layers", "stages"}, "default stages for mlp, else layers"),
       integer_flag("num_batches", 1, kMostBatches, "timed steps of each stage; default 10"),
       number_flag("num_epochs", 0, 1e6, "or this many epochs; 150 is mlp's full run"),
       integer_flag("num_warmup_batches", 0, kMostBatches, "steps before those; default 2"),
       number_flag("pretrain_learning_rate", 0, 1e6, "of pre-training's plain SGD; default 0.3")}};
  const FlagGroup outputs{
      "Output",
      {text_flag("markdown", "FILE", "write the table as Markdown; - is standard output"),
       text_flag("csv", "FILE", "write it as CSV; - is standard output"), json_flag()}};
  return {"speedup",
          "Times the same work on the CPU and the GPU, by layer or by stage of training.",
          {model, table, device_flags(), training_flags(), outputs},
          run_speedup,
          "[BASELINE.json [DEVICE.json]]"};
}

}  // namespace cnnbench::cli
