#include <algorithm>

#include "commands/commands.h"
#include "commands/shared/baseline.h"
#include "commands/shared/job.h"
#include "commands/shared/ranks.h"
#include "commands/shared/run_progress.h"
#include "commands/shared/verdict_output.h"
#include "device/rank_device.h"
#include "distributed/local_process_group.h"
#include "harness/config_record.h"
#include "models/zoo.h"
#include "os/environment.h"
#include "text/words.h"
#include "validate/doctor.h"
#include "validate/multi_gpu_validation.h"
#include "validate/validation.h"

namespace cnnbench::commands {
namespace {

constexpr const char* kValidationModel = "resnet50";
constexpr double kBurnInSeconds = 30;
constexpr const char* kQuickModel = "resnet20";
constexpr double kQuickBurnInSeconds = 2;
constexpr int kCpuValidationBatch = 8;
// The fraction of free memory that is tested. On a host, the rest is left to other programs.
constexpr double kTestedOfCard = 0.95;
constexpr double kTestedOfHost = 0.6;

struct ValidateOptions {
  JobOptions job;
  std::optional<double> burn_in_seconds;
  bool quick = false;
  std::optional<double> memory_fraction;
  Floors floors;
  double min_all_reduce_gb_per_sec = 0;
  BaselineOptions baseline;
  VerdictOutputOptions outputs;
  Words given = {"validate"};  // the command line that starts a rank
};

Floors read_floors(const ValidateOptions& options) {
  if (options.quick && (options.floors.images_per_sec > 0 || !options.baseline.given.empty())) {
    refuse("--quick times no model, so it goes with neither --min_images_per_sec nor --baseline");
  }
  Floors floors = options.floors;
  floors.baseline = Baseline(options.baseline).series();
  floors.threshold = options.baseline.verdict.threshold;
  floors.strict = options.baseline.verdict.strict;
  floors.max_runs = options.baseline.max_runs;
  floors.bus_bytes_per_sec = 1e9 * options.min_all_reduce_gb_per_sec;
  return floors;
}

// Fills in the settings that the flags leave out from the baseline, so that the runs are
// comparable.
JobOptions with_work_of(const std::vector<analysis::Series>& baseline, JobOptions job) {
  if (baseline.empty()) {
    return job;
  }
  const auto named_model = std::ranges::find(
      baseline, job.model.empty() ? kValidationModel : job.model,
      [](const analysis::Series& series) { return series.example().config.model; });
  const record::Config& config =
      (named_model == baseline.end() ? baseline[0] : *named_model).example().config;
  if (config.num_devices > 1) {
    refuse("the baseline ran on {} devices together, and validate times each by itself",
           config.num_devices);
  }
  if ((named_model != baseline.end() || job.model.empty()) && config.data_name != "custom") {
    job.data_name = config.data_name;
  }
  if (job.model.empty()) {
    if (std::ranges::count(zoo::all_models(), config.model, &Model::name) == 0) {
      refuse("the baseline ran {}, which is not in the zoo: give its file with --model=FILE.json",
             quote(config.model));
    }
    job.model = config.model;
  }
  job.image_size = config.image_size;
  Training& training = job.training;
  if (training.batch_size == 0) {
    training.batch_size =
        cli::read_integer("batch_size", std::to_string(config.batch_size), 1, kMaxBatchSize);
  }
  if (!job.device.precision && !config.precision.empty()) {
    job.device.precision = static_cast<Precision>(
        cli::read_choice("precision", config.precision, precision_choices()));
  }
  if (!config.optimizer.empty()) {
    training.optimizer.method = static_cast<UpdateMethod>(cli::read_choice(
        "optimizer", config.optimizer, {kOptimizerNames.begin(), kOptimizerNames.end()}));
  }
  training.forward_only = config.forward_only;
  training.latency = config.latency;
  return job;
}

// Sets everything but the precision, which depends on the device.
ValidationSettings read_validation(const ValidateOptions& options, const JobOptions& work,
                                   const Floors& floors, bool on_gpu) {
  const Job job = read_job(work, options.quick ? kQuickModel : kValidationModel);
  ValidationSettings settings{
      .model = job.model,
      .training = job.training,
      .may_shrink_batch = work.training.batch_size == 0,
      .burn_in_seconds =
          options.burn_in_seconds.value_or(options.quick ? kQuickBurnInSeconds : kBurnInSeconds),
      .memory_fraction = options.memory_fraction.value_or(on_gpu ? kTestedOfCard : kTestedOfHost),
      .floors = floors,
      .is_quick = options.quick};
  if (!on_gpu && settings.may_shrink_batch) {
    settings.training.batch_size = kCpuValidationBatch;
  }
  for (const auto& [flag, is_given] : {std::pair{"min_pcie_width", floors.pcie_width > 0},
                                       {"expect_gpu", !floors.gpu_name.empty()},
                                       {"require_ecc", floors.requires_ecc}}) {
    if (is_given && !on_gpu) {
      refuse("--{} is about a GPU, so it does not go with --device=cpu", flag);
    }
  }
  if (!floors.baseline.empty()) {
    analysis::counterpart(floors.baseline,
                          {.config = config_record(job.model, {.training = settings.training}, 0),
                           .model = model_facts(job.model.graph)});
  }
  return settings;
}

// Measures the device. It prints progress only if `output` is not null.
ValidationFacts gather_with_progress(const ChosenDevice& device, const ValidationSettings& settings,
                                     const report::Findings& so_far, VerdictOutput* output) {
  os::ProgressLine line;
  GatheringWatcher watcher{.interrupted = was_interrupted};
  if (output != nullptr) {
    const int gpus = settings.process_group->size();
    const std::string all = gpus > 1 ? fmt::format("{} GPUs at once, the first being ", gpus) : "";
    output->say(fmt::format("Validating {}{}, with a burn-in of {:g} s\n\n", all,
                            processor_text(*device.backend), settings.burn_in_seconds));
    if (!output->is_quiet()) {
      watcher.progress = [&](const std::string& activity) { line.show(activity); };
      watcher.advanced = [&](const Advance& advance) {
        show_advance(line, advance, settings.model.name + ": ");
      };
    }
  }
  if (output != nullptr && output->is_live()) {
    output->show(so_far.checks);
    watcher.measured = [&](const ValidationFacts& facts) {
      line.clear();
      output->show(judge_facts(facts, settings.floors));
    };
  }
  return gather_facts(device, settings, watcher);
}

// In a process group, only rank 0 has an `output`.
int validate_device(const DeviceRequest& request, std::optional<Precision> precision,
                    ValidationSettings settings, VerdictOutput* output) {
  report::Findings findings{.command = "validate", .is_quick = settings.is_quick};
  const ChosenDevice device = walk_chain(request, findings);
  if (device.backend) {
    settings.training.precision = choose_precision(*device.backend, precision);
  }
  try_small_jobs(device, findings);
  const ValidationFacts facts = findings.decisive() == nullptr
                                    ? gather_with_progress(device, settings, findings, output)
                                    : ValidationFacts{.on_gpu = request.kind != RequestedKind::kCpu,
                                                      .stopped = after_failure(findings)};
  std::ranges::copy(judge_facts(facts, settings.floors), std::back_inserter(findings.checks));
  findings.interrupt_signal = os::interrupt_signal();
  if (settings.process_group->size() > 1) {
    findings = finish_together(*settings.process_group, request.gpu_index, device, findings,
                               settings.floors.bus_bytes_per_sec);
  }
  if (settings.floors.fails_on_warning) {
    fail_warnings(findings);
  }
  return output != nullptr ? output->deliver(findings) : 0;
}

// Heat and power faults show only with all cards under load, so by default all are validated.
std::vector<int> validated_gpus(const ValidateOptions& options, bool on_gpu) {
  const int shown = on_gpu ? static_cast<int>(nvidia::ask_driver().gpus.size()) : 1;
  std::vector<int> gpus = asked_gpus(options.job.device, std::max(shown, 1));
  if (gpus.size() > 1 && !on_gpu) {
    refuse("--device=cpu is one device, so it goes with neither --num_gpus nor --gpu_indices");
  }
  if (gpus.size() == 1 && options.min_all_reduce_gb_per_sec > 0) {
    refuse("--min_all_reduce_gb_per_sec needs several GPUs, and one device is being validated");
  }
  return gpus;
}

// A card that is missing must leave a verdict, or an earlier pass would stand.
int validate_together(const ValidateOptions& options, const std::vector<int>& gpus,
                      VerdictOutput& output) {
  try {
    if (std::ranges::max(gpus) >= std::ssize(nvidia::ask_driver().gpus)) {
      require_gpus(gpus);
    }
  } catch (const Error& error) {
    return output.deliver(
        {.command = "validate",
         .checks = {{"all_cards", report::Outcome::kFail, error.what(), error.status()}},
         .is_quick = options.quick});
  }
  return start_ranks(options.given, options.job.device, gpus);
}

int validate_in(ProcessGroup& process_group, const ValidateOptions& options) {
  const int rank = process_group.rank();
  const auto output = rank == 0 ? std::make_unique<VerdictOutput>(options.outputs) : nullptr;
  if (options.quick) {
    os::default_environment("CNNBENCH_TUNING_SECONDS", "0");
  }
  DeviceRequest request = examined_device(options.job.device);
  const bool on_gpu = request.kind != RequestedKind::kCpu;
  const Floors floors = read_floors(options);
  const JobOptions work = with_work_of(floors.baseline, options.job);
  ValidationSettings settings = read_validation(options, work, floors, on_gpu);
  const std::vector<int> gpus = validated_gpus(options, on_gpu);
  if (process_group.size() == 1 && gpus.size() > 1) {
    return validate_together(options, gpus, *output);
  }
  request.gpu_index = gpus.at(rank);
  settings.process_group = &process_group;
  return validate_device(request, work.device.precision, settings, output.get());
}

int run_validate_command(const ValidateOptions& options) {
  return run_as_rank(join_local_process_group(),
                     [&](ProcessGroup& group) { return validate_in(group, options); });
}

}  // namespace

Command validate_command() {
  const auto options = std::make_shared<ValidateOptions>();
  JobOptions& job = options->job;
  Flags of_run = device_flags(job.device);
  Flags gpus = {bound_to(of_run, &job.device.num_gpus), bound_to(of_run, &job.device.gpu_indices)};
  gpus[0].help = "GPUs to validate at once; default: all, unless one is named";
  gpus[1].is_rare = false;
  const Flags work = {
      cli::duration_flag(options->burn_in_seconds, 0,
                         "of the burn-in, as 90, 30m or 2h; default 30 seconds"),
      boolean_flag("quick", options->quick, "a short form for health checks, which times no model"),
      offering_models(text_flag("model", job.model, "NAME",
                                "to check and time; default resnet50, or the baseline's")),
      number_flag("batch_size", job.training.batch_size, 1, kMaxBatchSize,
                  "default: the model's own, halved until it fits; 8 on a CPU"),
      bound_to(of_run, &job.device.precision),
      number_flag("memory_fraction", options->memory_fraction, 0.001, 1,
                  "share of free memory to test; default 0.95, or 0.6 on a CPU")};
  const Flags floors = {
      number_flag("min_images_per_sec", options->floors.images_per_sec, 0, 1e15,
                  "fail if the model trains slower"),
      number_flag("min_pcie_width", options->floors.pcie_width, 1, 32,
                  "fail if the link has fewer lanes under load"),
      number_flag("min_all_reduce_gb_per_sec", options->min_all_reduce_gb_per_sec, 0, 1e6,
                  "fail if the GPUs' bus bandwidth is lower"),
      text_flag("expect_gpu", options->floors.gpu_name, "TEXT",
                "fail unless each card's name holds this"),
      boolean_flag("require_ecc", options->floors.requires_ecc, "fail unless ECC is on"),
      boolean_flag("fail_on_warning", options->floors.fails_on_warning,
                   "exit 1 on a warning, or a health check that cannot run")};
  const Flags flags = group("Device", examined_device_flags(job.device) + gpus) +
                      group("Work", work) + group("Floors", floors) +
                      baseline_flags(options->baseline) + verdict_output_flags(options->outputs);
  Command command = with_tf_flags(
      {"validate",
       "Gives a verdict on this machine: right answers, expected speed, stable under load.",
       listed_in(options->given, flags), [options] { return run_validate_command(*options); }});
  // An interrupt at any moment must leave a verdict.
  command.run = [run = command.run] {
    os::catch_interrupts();
    return run();
  };
  return command;
}

}  // namespace cnnbench::commands
