#include <algorithm>
#include <filesystem>

#include "cli/command.h"
#include "cli/job.h"
#include "cli/output.h"
#include "error/error.h"
#include "harness/benchmark.h"
#include "record/record_json.h"
#include "report/run_text.h"
#include "system/output_file.h"
#include "system/terminal.h"
#include "text/words.h"

namespace cnnbench::cli {
namespace {

constexpr double kMostBatches = 1e7;

// Refuses outputs that cannot be written, or that would replace each other or the model file.
void require_output_paths(const Arguments& arguments) {
  if (arguments.has("dump_step")) {
    system::require_writable(*arguments.text("dump_step"));
  }
  std::map<std::filesystem::path, std::string> flag_of_path;
  for (const char* flag : {"model", "json", "dump_step"}) {
    const std::string path = arguments.text(flag).value_or("");
    std::error_code unreadable;
    const auto full =
        std::filesystem::weakly_canonical(std::filesystem::absolute(path, unreadable), unreadable);
    if (!path.empty() && !full.empty() && !flag_of_path.emplace(full, flag).second) {
      refuse("--{} and --{} both name {}", flag_of_path[full], flag, quote(path));
    }
  }
}

std::string header_notes(const Job& job, const Arguments& arguments) {
  std::string text;
  if (!job.device.fallback.empty()) {
    text += "Note: " + job.device.fallback + "\n";
  }
  if (!arguments.has("model")) {
    text +=
        "Note: The default model, trivial, has no convolution; --model=resnet50 is a real CNN.\n";
  }
  return text;
}

int run(const Arguments& arguments) {
  const Output output(arguments);
  require_output_paths(arguments);
  const Job job = open_job(arguments);
  system::ProgressLine progress;
  BenchmarkSettings settings{.training = job.training,
                             .num_batches = arguments.integer("num_batches").value_or(100),
                             .num_warmup_batches = arguments.integer("num_warmup_batches"),
                             .time_layers = arguments.is_on("layers"),
                             .dump_path = arguments.text("dump_step").value_or("")};
  settings.prepare.progress = [&](const std::string& activity) { progress.show(activity); };

  const bool forward_only = job.training.forward_only;
  const int64_t display_every = arguments.integer("display_every").value_or(10);
  RunningSpeed speed(job.training.batch_size);
  int64_t step = 0;
  const BenchmarkWatcher watcher{
      .set_up =
          [&](const record::Record& record) {
            progress.clear();
            output.print(report::header_text(record) + header_notes(job, arguments) +
                         "==========\nRunning warm up\n");
          },
      .warmed_up = [&] { output.print("Done warm up\n" + report::step_heading(forward_only)); },
      .stepped =
          [&](const StepResult& result) {
            speed.add(result.seconds);
            if (++step == 1 || step % display_every == 0) {
              const double loss = forward_only ? 0 : result.loss + result.decay_loss;
              output.print(
                  report::step_text({step, loss, forward_only, result.top_1, result.top_5}, speed));
            }
          },
      .interrupted = [] { return system::interrupt_signal() != 0; }};

  system::catch_interrupts();
  record::Record record = run_benchmark(job.backend(), job.model, settings, watcher);
  progress.clear();
  if (!record.complete) {
    record.notes.push_back(
        fmt::format("Interrupted after {} of {} timed steps.", step, settings.num_batches));
  }
  if (!job.device.fallback.empty()) {
    record.notes.push_back(job.device.fallback);
  }
  output.print(report::summary_text(record));
  output.write_json(record::record_text(record));
  return record.complete ? 0 : 128 + system::interrupt_signal();
}

}  // namespace

Command benchmark_command() {
  const FlagGroup timing{
      "Timing",
      {integer_flag("num_batches", 1, kMostBatches, "timed steps; default 100"),
       integer_flag("num_warmup_batches", 0, kMostBatches, "steps before those; default 10"),
       integer_flag("display_every", 1, kMostBatches, "steps between lines; default 10")}};
  const FlagGroup outputs{
      "Output",
      {boolean_flag("layers", "add each layer's time, TFLOP/s and GB/s"), json_flag(),
       text_flag("dump_step", "FILE", "write the first step's tensors as safetensors")}};
  return {"",
          "Trains a network on a GPU or the CPU and reports images/sec.",
          {model_flags(), device_flags(), timing, training_flags(), outputs},
          run};
}

}  // namespace cnnbench::cli
