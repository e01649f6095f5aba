#include <algorithm>

#include "commands/commands.h"
#include "commands/shared/baseline.h"
#include "commands/shared/checkpoint_options.h"
#include "commands/shared/evaluation_options.h"
#include "commands/shared/failure_output.h"
#include "commands/shared/job.h"
#include "commands/shared/ranks.h"
#include "commands/shared/run_progress.h"
#include "device/rank_device.h"
#include "distributed/mpi_process_group.h"
#include "harness/benchmark.h"
#include "harness/config_record.h"
#include "os/files.h"
#include "os/output_file.h"
#include "os/text_file.h"
#include "record/benchmark_log_dir.h"
#include "record/environment.h"
#include "record/record_json.h"
#include "report/run_text.h"

namespace cnnbench::commands {
namespace {

// The enumerators are in the order of the choices of --loss_type_to_report.
enum class ReportedLoss { kTotal, kBase };

struct BenchmarkOptions {
  JobOptions job;
  StepOptions steps;
  CheckpointOptions checkpoints;
  EvaluationOptions evaluation;
  bool input_only = false;
  report::StepLineOptions step_lines{};
  ReportedLoss reported_loss = ReportedLoss::kTotal;
  bool layers = false;
  NamedPath json;
  NamedPath dump_step;
  NamedPath trace_file;
  NamedPath log_dir;
  std::string test_id;
  std::string label;
  BaselineOptions baseline;
  Words given;  // the flags that were given, which are passed on to the ranks
};

// Refuses outputs that cannot be written.
void require_output_paths(const BenchmarkOptions& options) {
  require_writable(options.json);
  require_writable(options.dump_step);
  // tf_cnn_benchmarks makes these two folders too.
  if (!options.trace_file.path.empty()) {
    os::make_folders(os::folder_of(options.trace_file.path));
    require_writable(options.trace_file);
  }
  if (const std::string& folder = options.log_dir.path; !folder.empty()) {
    os::make_folders(folder);
    os::require_writable(os::joined(folder, record::kMetricFile));
    os::require_writable(os::joined(folder, record::kRunInfoFile));
  }
}

std::string header_notes(const Job& job, const JobOptions& options, const std::string& start) {
  Words notes = job.idle_flags;
  std::ranges::copy(model_notes(job), std::back_inserter(notes));
  notes.push_back(start);
  notes.insert(notes.begin(), job.device.fallback);
  if (job.process_group->size() == 1 && launched_processes() > 1) {
    notes.push_back(fmt::format(
        "Each of the {} processes runs by itself; --variable_update=horovod joins them.",
        launched_processes()));
  }
  if (options.model.empty()) {
    notes.emplace_back(
        "The default model, trivial, has no convolution; --model=resnet50 is a real CNN.");
  }
  return report::notes_text(notes);
}

BenchmarkSettings read_settings(const BenchmarkOptions& options, const Job& job) {
  BenchmarkSettings settings{.training = job.training,
                             .num_batches = timed_batches(options.steps, job.training, 100),
                             .num_warmup_batches = options.steps.num_warmup_batches,
                             .time_layers = options.layers,
                             .dump_path = options.dump_step.path,
                             .trace_path = options.trace_file.path,
                             .data = job.data,
                             .gpu = job.device.gpu.get(),
                             .process_group = job.process_group,
                             .variable_update = recorded_name(options.job.device.variable_update),
                             .label = options.label,
                             .mode = options.job.mode,
                             .duration_seconds = options.steps.duration_seconds};
  plan_evaluation(options.evaluation, options.steps, settings);
  return settings;
}

report::StepLines step_lines(const BenchmarkOptions& options, const Job& job) {
  const Training& training = job.training;
  report::StepLineOptions lines = options.step_lines;
  lines.batch_size = training.global_batch_size();
  lines.with_decay_loss = options.reported_loss == ReportedLoss::kTotal;
  lines.with_accuracy |= training.forward_only && !options.input_only;
  lines.with_accuracy &= job.model.graph.is_classifier();
  return report::StepLines(lines);
}

record::Record run_on(const Job& job, const BenchmarkOptions& options,
                      const BenchmarkSettings& settings, const BenchmarkWatcher& watcher) {
  return options.input_only ? run_input_only(job.model, settings, watcher)
                            : run_benchmark(job.backend(), job.model, settings, watcher);
}

// The pipeline alone needs no device. One process makes the batches of all that were asked for.
void open_no_device(const JobOptions& options, Job& job) {
  if (!job.training.input.stream) {
    refuse(
        "--input_only times the stream of TFRecords or images in --data_dir, and {}",
        job.training.input.images ? "this data set is held on the device" : "that flag is missing");
  }
  job.training.batch_size *= std::ssize(asked_gpus(options.device));
}

// Runs the benchmark, and prints the header and the step lines as they come.
record::Record run_and_print(const Job& job, const BenchmarkOptions& options, const Output& output,
                             const Baseline& baseline, const JobCheckpoints& checkpoints) {
  os::ProgressLine progress("Setting up");
  BenchmarkSettings settings = read_settings(options, job);
  settings.checkpoint = checkpoints.start();
  settings.saves = checkpoints.saves();
  settings.time_layers |= baseline.has_layers();
  settings.prepare.progress = [&](const std::string& activity) { progress.show(activity); };
  report::StepLines lines = step_lines(options, job);
  const bool evaluates = times_validation_images(settings.mode);
  int64_t skipped = 0;
  BenchmarkWatcher watcher{
      .interrupted = was_interrupted,
      .evaluation = evaluation_printer(output, options.step_lines.display_every,
                                       options.evaluation.stop_at_top_1)};
  watcher.set_up = [&](const record::Record& record) {
    progress.clear();
    describe_failure(record);
    baseline.require_comparable(record);
    // When a rank dies, mpirun kills the others, which then cannot write their failure.
    if (launched_processes() > 1 && !options.json.path.empty() && options.json.path != "-") {
      record::Record unfinished = record;
      unfinished.failure = {static_cast<int>(Status::kDevice), "the job has not finished"};
      output.write_json(record::record_text(unfinished));
    }
    output.print(report::header_text(record) + header_notes(job, options.job, checkpoints.note()) +
                 (evaluates ? "==========\n" : "==========\nRunning warm up\n"));
  };
  watcher.advanced = [&](const Advance& advance) { show_advance(progress, advance); };
  watcher.warmed_up = [&] { output.print(evaluates ? "" : "Done warm up\n" + lines.heading()); };
  watcher.stepped = [&](StepResult step) {
    if (evaluates) {
      step.images = job.training.global_batch_size();
      watcher.evaluation.stepped(step);
      return;
    }
    skipped += step.skipped ? 1 : 0;
    // tf_cnn_benchmarks prints a loss of zero for inference.
    const double loss = job.training.forward_only ? 0 : step.loss;
    output.print(
        lines.add({step.seconds, loss, step.decay_loss, step.metrics[objective::Predict::kTop1],
                   step.metrics[objective::Predict::kTop5]}));
  };

  record::Record record = run_on(job, options, settings, watcher);
  progress.clear();
  if (skipped > 0) {
    record.notes.push_back(fmt::format(
        "{} of the timed steps overflowed, and skipped the update to lower the loss scale.",
        skipped));
  }
  if (!record.complete) {
    const std::string planned =
        settings.duration_seconds > 0 ? "" : fmt::format(" of {}", settings.num_batches);
    record.notes.push_back(
        fmt::format("Interrupted after {}{} timed steps.", record.step_seconds.size(), planned));
  }
  return record;
}

// A repeat starts where the first run did, and saves and evaluates nothing on the way.
record::Record run_again(const Job& job, const BenchmarkOptions& options,
                         const JobCheckpoints& checkpoints, bool time_layers) {
  BenchmarkSettings settings = read_settings(options, job);
  settings.checkpoint = checkpoints.start();
  settings.evaluations = {};
  settings.mode = settings.mode == Mode::kTrainingWithEvaluation ? Mode::kBenchmark : settings.mode;
  settings.time_layers = time_layers;
  settings.dump_path = settings.trace_path = "";
  os::ProgressLine progress("Setting up another run");
  const auto advanced = [&](const Advance& advance) { show_advance(progress, advance); };
  return run_on(job, options, settings, {.interrupted = was_interrupted, .advanced = advanced});
}

// As in the original, the metrics are added to those of earlier runs.
void write_log_dir(const BenchmarkOptions& options, const record::Record& run) {
  const std::string& folder = options.log_dir.path;
  if (folder.empty()) {
    return;
  }
  const std::string metrics = os::joined(folder, record::kMetricFile);
  std::string earlier = os::exists(metrics) ? read_text_file(metrics, record::kMaxRecordBytes) : "";
  earlier += earlier.empty() || earlier.ends_with('\n') ? "" : "\n";
  os::write_file(metrics, earlier + record::metric_text(run, options.step_lines.display_every));
  os::write_file(os::joined(folder, record::kRunInfoFile),
                 record::run_info_text(run, report::devices_text(run), options.test_id));
}

void deliver(const BenchmarkOptions& options, const Job& job, const JobCheckpoints& checkpoints,
             const Output& output, record::Record& record) {
  if (record.device.is_gpu()) {
    record.config.gpu_memory_frac_for_testing = options.job.device.request.memory_fraction;
  }
  if (job.process_group->size() > 1 && ranks_may_share_gpus()) {
    record.notes.emplace_back("CNNBENCH_SHARE_GPUS is set, so this is no measure of speed.");
  }
  if (!job.device.fallback.empty()) {
    record.notes.push_back(job.device.fallback);
  }
  // The total must stay the last figure, so the hint stands above the summary.
  if (options.job.model.empty() && !options.input_only) {
    output.print(report::notes_text(
        {"To see how fast this machine is, and whether that is normal, run 'cnnbench quick'."}));
  }
  output.print(report::summary_text(record));
  write_log_dir(options, record);
  for (const Words& notes : {model_notes(job), checkpoints.warnings(),
                             Words(checkpoints.note().empty() ? 0 : 1, checkpoints.note())}) {
    record.notes.insert(record.notes.end(), notes.begin(), notes.end());
  }
  output.write_json(record::record_text(record));
}

// A resumed training may have no step left.
int report_finished(const BenchmarkOptions& options, const Job& job, const Output& output) {
  const std::string note = fmt::format(
      "The training is finished: its checkpoint of step {} has done the {} epochs of --num_epochs.",
      job.training.start.step, options.steps.num_epochs);
  if (!options.baseline.given.empty()) {
    refuse("no step is left to compare with --baseline. {}", note);
  }
  output.print(note + "\n");
  output.write_json(
      record::record_text({.config = config_record(job.model, read_settings(options, job), 0),
                           .device = device_record(job.backend().device()),
                           .environment = record::this_environment(options.label),
                           .notes = {note},
                           .first_step = job.training.start.step}));
  return 0;
}

// Every rank runs this. Only rank 0 prints, writes and reads the baseline, so it decides on
// repeats.
int run_job(BenchmarkOptions options, ProcessGroup& process_group) {
  const bool leads = process_group.rank() == 0;
  if (leads) {
    require_output_paths(options);
  } else {
    options.json = options.log_dir = {};
    options.baseline = {};
  }
  const Output output(options.json, !leads);
  const Baseline baseline(options.baseline);
  os::catch_interrupts();
  Job job = read_model(options.job);
  JobCheckpoints checkpoints(options.input_only ? CheckpointOptions{} : options.checkpoints, job,
                             process_group, options.job.mode == Mode::kEvaluation);
  if (options.job.mode == Mode::kEvaluation &&
      std::ranges::none_of(options.given, [](const std::string& word) {
        return word.starts_with("--optimizer=");
      })) {
    checkpoints.require_one_training();
  }
  attach_data(options.job, checkpoints.start(), job);
  checkpoints.resume(job);
  if (options.input_only) {
    open_no_device(options.job, job);
  } else {
    open_device(options.job, process_group, job);
  }
  if (timed_batches(options.steps, job.training, 1) == 0) {
    return report_finished(options, job, output);
  }
  if (options.step_lines.with_accuracy && !job.model.graph.is_classifier()) {
    job.idle_flags.emplace_back("--print_training_accuracy has no effect: this is no classifier.");
  }
  std::ranges::for_each(checkpoints.warnings(), print_message);
  std::vector runs = {run_and_print(job, options, output, baseline, checkpoints)};
  // The end of a long run's output is what is read, so the warnings stand there too.
  std::ranges::for_each(checkpoints.warnings(), print_message);
  deliver(options, job, checkpoints, output, runs[0]);
  NextRun next{};
  while ((next = agree_on_next_run(process_group, baseline.needs_another_run(runs))).follows) {
    const record::Record& run =
        runs.emplace_back(run_again(job, options, checkpoints, !runs[0].layers.empty()));
    output.print(fmt::format(
        "{}Undecided, so run {} of at most {}: {}\n", runs.size() == 2 ? "\n" : "", runs.size(),
        options.baseline.max_runs,
        run.complete ? fmt::format("{:.2f} images a second", run.images_per_sec) : "interrupted"));
  }
  return runs.back().complete ? baseline.judge(runs, output) : std::max(next.interrupt_status, 128);
}

// Checks the flags before it starts the ranks, so that an error is printed only once.
int start_process_group(const BenchmarkOptions& options, const std::vector<int>& gpus) {
  const DeviceOptions& device = options.job.device;
  require_output_paths(options);
  const Job job =
      options.checkpoints.train_dir.path.empty() ? read_job(options.job) : read_model(options.job);
  asked_precision(device);
  if (device.may_use_gpus()) {
    require_gpus(gpus);
  } else if (device.variable_update != VariableUpdate::kIndependent && !job.training.forward_only) {
    refuse(
        "CPUs exchange gradients through MPI: run 'mpirun -np {} cnnbench --device=cpu "
        "--variable_update=horovod', or give --variable_update=independent",
        gpus.size());
  }
  return start_ranks(options.given, device, gpus);
}

// With --eval_interval_secs, the newest checkpoint is evaluated again and again until an interrupt.
int run_in(const BenchmarkOptions& options, ProcessGroup& process_group) {
  const int64_t interval = options.evaluation.eval ? options.evaluation.interval_seconds : 0;
  for (;;) {
    const int status = run_job(options, process_group);
    if (interval <= 0) {
      return status;
    }
    os::ProgressLine progress;
    progress.show("Waiting for the next evaluation", interval);
    for (const Stopwatch pause; pause.seconds() < interval && !was_interrupted();) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    if (const int interrupted = agree_on_next_run(process_group, true).interrupt_status) {
      return interrupted;
    }
  }
}

int run_benchmark_command(BenchmarkOptions options) {
  options.job = with_mode(options.evaluation, options.input_only, options.job);
  require_one_length(options.steps);
  if (options.evaluation.eval && options.steps.duration_seconds > 0) {
    refuse(
        "--eval takes each image once, so it does not go with --duration: --num_eval_batches "
        "shortens it");
  }
  if (options.input_only) {
    if (options.layers || !options.dump_step.path.empty() || !options.trace_file.path.empty()) {
      refuse("--input_only runs no network, so it cannot evaluate, dump, trace or time layers");
    }
    return run_job(options, single_process());
  }
  return run_as_rank(join_process_group(options.job.device), [&](ProcessGroup& process_group) {
    const std::vector<int> gpus =
        process_group.size() == 1 ? asked_gpus(options.job.device) : std::vector<int>();
    require_latency_suits(options.job.training, options.given,
                          std::max<int64_t>(std::ssize(gpus), process_group.size()));
    return gpus.size() > 1 ? start_process_group(options, gpus) : run_in(options, process_group);
  });
}

// The program's own help also has examples and the commands, so it leaves more flags to --helpfull.
void shorten_help(Flag& flag) {
  static const Words kLeftOut = {
      "data_name",          "use_fp16",      "num_intra_threads",  "num_epochs",
      "num_warmup_batches", "display_every", "init_learning_rate", "weight_decay",
      "tf_random_seed",     "label",         "dump_step",          "trace_file",
      "max_runs",           "strict"};
  flag.is_rare |= std::ranges::count(kLeftOut, flag.name) > 0;
}

}  // namespace

Command benchmark_command() {
  const auto options = std::make_shared<BenchmarkOptions>();
  JobOptions& job = options->job;
  report::StepLineOptions& lines = options->step_lines;
  const Flags display = {number_flag("display_every", lines.display_every, 1, kMaxBatches,
                                     "steps between lines; default 10"),
                         rare(number_flag("display_perf_ewma", lines.ewma_weight, 0, 1,
                                          "the newest step's weight in a line's speed"))};
  const Flags timing = step_flags(options->steps) +
                       Flags{run_duration_flag(options->steps), latency_flag(job.training)};
  Flag log_dir = path_flag("benchmark_log_dir", options->log_dir, "FOLDER",
                           "write tf_cnn_benchmarks' benchmark_run.log and metric.log");
  log_dir.written_files = [](const std::string& folder) {
    return Words{os::joined(folder, record::kRunInfoFile), os::joined(folder, record::kMetricFile)};
  };
  const Flags outputs = {
      boolean_flag("layers", options->layers, "add each layer's time, TFLOP/s and GB/s"),
      json_flag(options->json),
      label_flag(options->label),
      written(path_flag("dump_step", options->dump_step, "FILE",
                        "write the first step's tensors as safetensors")),
      may_be_empty(written(path_flag("trace_file", options->trace_file, "FILE",
                                     "write one step as a Chrome trace"))),
      rare(may_be_empty(log_dir)),
      rare(may_be_empty(text_flag("benchmark_test_id", options->test_id, "TEXT",
                                  "a name for the run in those files"))),
      rare(boolean_flag("print_training_accuracy", lines.with_accuracy,
                        "add top-1 and top-5 to the step lines")),
      rare(choice_flag("loss_type_to_report", options->reported_loss, {"total_loss", "base_loss"},
                       "the second leaves out weight decay"))};
  const Flags data = Flags{rare(boolean_flag("input_only", options->input_only,
                                             "time the input pipeline alone"))} +
                     stream_flags(job.stream) + checkpoint_flags(options->checkpoints) +
                     evaluation_flags(options->evaluation);
  Flags flags = model_flags(job) + device_flags(job.device) + group("Timing", timing + display) +
                training_flags(job.training) + group("Training", data) + group("Output", outputs) +
                baseline_flags(options->baseline) + baseline_ci_flags(options->baseline);
  std::ranges::for_each(flags, shorten_help);
  return with_tf_flags({"", "Trains a network on a GPU or the CPU and reports images/sec.",
                        listed_in(options->given, flags),
                        [options] { return run_benchmark_command(*options); }});
}

}  // namespace cnnbench::commands
