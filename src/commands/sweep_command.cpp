#include <algorithm>

#include "commands/commands.h"
#include "commands/shared/failure_output.h"
#include "commands/shared/file_rule.h"
#include "commands/shared/job.h"
#include "distributed/mpi_process_group.h"
#include "os/files.h"
#include "report/summary.h"
#include "report/table_formats.h"
#include "sweep/sweep.h"
#include "text/words.h"

namespace cnnbench::commands {
namespace {

// The standard suite. Changing it would make old folders and new ones incomparable.
const Words kSuiteModels = {"resnet50", "inception3", "vgg16", "alexnet"};
const std::vector<int64_t> kSuiteBatchSizes = {8, 32};
const Words kSuitePrecisions = {"fp32", "fp16"};

constexpr size_t kMaxConfigurations = 2000;

struct SweepOptions {
  SweepSettings direct{.devices = {"auto"}, .repeat = 5};  // a list is empty if it was not given
  NamedPath out;
  bool layers = true;
  NamedPath json;
  JobOptions job;
  StepOptions steps;
};

SweepSettings read_sweep(const SweepOptions& options) {
  SweepSettings settings = options.direct;
  const bool suite = settings.models.empty();
  if (suite) {
    settings.models = kSuiteModels;
  }
  if (suite && options.steps.duration_seconds == 0) {
    settings.cpu_run_flags = {"--num_batches=5", "--num_warmup_batches=1"};
  }
  if (settings.batch_sizes.empty()) {
    settings.batch_sizes = suite ? kSuiteBatchSizes : std::vector{kModelsOwnBatch};
  }
  if (settings.precisions.empty()) {
    settings.precisions = suite ? kSuitePrecisions : Words{""};
    settings.only_available_precisions = true;
  }
  if (options.layers) {
    settings.run_flags.emplace_back("--layers");
  }
  const JobOptions& job = options.job;
  require_one_length(options.steps);
  require_latency_suits(job.training, settings.job_flags, std::ranges::max(settings.device_counts));
  // `plan`, which finds the largest batch, does not take --latency.
  if (job.training.latency && !job.training.forward_only) {
    settings.job_flags.insert(settings.job_flags.begin(), "--forward_only=true");
  }
  settings.shared = {.data_name = job.data_name,
                     .forward_only = job.training.forward_only || job.training.latency,
                     .optimizer = to_string(job.training.optimizer.method),
                     .num_intra_threads = job.device.request.threads,
                     .latency = job.training.latency,
                     .variable_update = recorded_name(job.device.variable_update)};
  std::ranges::for_each(settings.devices, parse_device);
  settings.folder = options.out.path;
  if (settings.folder.empty()) {
    refuse("sweep needs --out=FOLDER, for its records");
  }
  const size_t count = settings.models.size() * settings.image_sizes.size() *
                       settings.batch_sizes.size() * settings.precisions.size() *
                       settings.devices.size() * settings.device_counts.size();
  if (count > kMaxConfigurations) {
    refuse("the lists make {} configurations, and the limit is {}", count, kMaxConfigurations);
  }
  return settings;
}

int run_sweep_command(const SweepOptions& options) {
  if (options.job.device.variable_update == VariableUpdate::kHorovod && launched_processes() > 1) {
    refuse(
        "sweep starts its own runs, so it cannot be a rank. Launch the benchmark with "
        "--json=FOLDER/NAME.json for each configuration instead");
  }
  const Output output(options.json);
  const SweepSettings settings = read_sweep(options);
  // The summary may be in the folder, but not under the name of a run, present or to come.
  Words own_files = os::names_in(settings.folder);
  own_files.push_back(os::name_of(options.json.path));
  std::erase_if(own_files, std::not_fn(is_file_of_sweep));
  for (std::string& name : own_files) {
    name = os::joined(settings.folder, name);
  }
  require_kept(own_files, "the sweep's own files");
  mark_unfinished();
  os::ProgressLine progress;
  const auto say = [&](const std::string& line) {
    progress.clear();
    output.print(printable(line) + "\n");
  };
  const auto show = [&](const std::string& activity) { progress.show(activity); };
  os::catch_interrupts();
  std::vector<record::Record> runs = run_sweep(settings, {.say = say, .progress = show});
  progress.clear();
  const auto went_wrong = [](const auto& run) {
    return run.failure && !analysis::is_beyond_device(run);
  };
  const bool failed = std::ranges::any_of(runs, went_wrong) ||
                      std::ranges::none_of(runs, &record::Record::complete);
  const std::vector<analysis::Series> all = analysis::group_runs(std::move(runs));
  const std::vector<report::Summary> rows = report::summarise(all);
  output.print(rows.empty() ? "" : "\n" + report::summary_table_text(rows));
  output.write_json(
      json_text({{"format", record::kFormat}, {"configurations", report::summaries_json(rows)}}));
  const Status status = failed ? Status::kFailed : Status::kSuccess;
  return was_interrupted() ? 128 + os::interrupt_signal() : static_cast<int>(status);
}

// `read` turns one item into its value. Repeated values are dropped.
template <class Item>
Flag list_flag(const std::string& name, std::vector<Item>& target, const auto& read,
               const std::string& help) {
  const auto store = [name, read, &target](const std::string& list) {
    target.clear();
    for (const std::string& text : cli::read_list(name, list)) {
      if (const Item& item = read(text); std::ranges::count(target, item) == 0) {
        target.push_back(item);
      }
    }
  };
  return {name, "LIST", help, &target, store};
}

Flags list_flags(SweepSettings& lists) {
  const auto batch_size = [](const std::string& item) {
    return lower_case(item) == "max" ? kLargestBatch
                                     : cli::read_integer("batch_size", item, 0, kMaxBatchSize);
  };
  const auto precision = [](const std::string& item) {
    return kPrecisionNames.at(cli::read_choice("precision", lower_case(item), precision_choices()));
  };
  const auto gpus = [](const auto& item) {
    return cli::read_integer("num_gpus", item, 1, kMaxGpus);
  };
  return {
      offering_models(list_flag("model", lists.models, std::identity(),
                                "default: the standard suite, " + join(kSuiteModels, ","))),
      cli::listed_in(lists.size_flags, {list_flag("image_size", lists.image_sizes, read_image_size,
                                                  "each N or HxW; default: the model's own")})[0],
      list_flag("batch_size", lists.batch_sizes, batch_size,
                "max is the largest that fits; default 8,32 in the suite, else the model's own"),
      list_flag("precision", lists.precisions, precision,
                "default fp32,fp16 in the suite, else the device's own"),
      offering({"auto", "gpu", "cpu", "reference"},
               list_flag("device", lists.devices, lower_case,
                         "auto, gpu, gpu:N, cpu or reference; default auto")),
      list_flag("num_gpus", lists.device_counts, gpus,
                "as 1,2,4,8, which gives the scaling efficiency; default 1")};
}

// These are the benchmark's own flags, so that a sweep takes exactly the values that a run does.
// A sweep's folder stores them in this order, which must not change, or old sweeps will not resume.
Flags passed_flags(SweepOptions& options) {
  JobOptions& job = options.job;
  Flags all = model_flags(job) + device_flags(job.device) + step_flags(options.steps);
  const Flags of_run = {bound_to(all, &options.steps.num_batches),
                        bound_to(all, &options.steps.num_warmup_batches),
                        bound_to(all, &job.device.variable_update),
                        run_duration_flag(options.steps), latency_flag(job.training)};
  const Flags of_job = {bound_to(all, &job.data_name), bound_to(all, &job.training.forward_only),
                        bound_to(all, &job.device.request.threads)};
  return listed_in(options.direct.run_flags, of_run) +
         listed_in(options.direct.job_flags, of_job + training_flags(job.training));
}

}  // namespace

Command sweep_command() {
  const auto options = std::make_shared<SweepOptions>();
  const Flags sweep = {
      path_flag("out", options->out, "FOLDER",
                "where the records go; finished runs there are kept"),
      number_flag("repeat", options->direct.repeat, 1, 1000,
                  "runs of each configuration; default 5"),
      boolean_flag("layers", options->layers, "time the layers too; on unless --nolayers"),
      json_flag(options->json), label_flag(options->direct.label)};
  const Flags flags = group("Lists, with commas", list_flags(options->direct)) +
                      group("Sweep", sweep) + group("Passed to every run", passed_flags(*options));
  return with_tf_flags({"sweep", "Runs many configurations, each several times, into one folder.",
                        flags, [options] { return run_sweep_command(*options); }});
}

}  // namespace cnnbench::commands
