#pragma once

#include "commands/shared/job.h"
#include "harness/benchmark.h"

// The flags of --eval, and of evaluation during training.
namespace cnnbench::commands {

struct EvaluationOptions {
  bool eval = false;
  int64_t batch_size = 0;
  int64_t batches = 0;
  double epochs = 0;
  int64_t interval_seconds = 0;
  int64_t every_steps = 0;
  double every_epochs = 0;
  std::string at_steps{};
  std::string at_epochs{};
  double stop_at_top_1 = 0;
};

Flags evaluation_flags(EvaluationOptions& options);

// Refuses flags that do not go together, and returns the job that they ask for.
JobOptions with_mode(const EvaluationOptions& options, bool input_only, JobOptions job);

// Sets the run's length for --eval, or else the schedule of evaluations.
void plan_evaluation(const EvaluationOptions& options, const StepOptions& steps,
                     BenchmarkSettings& settings);

// Prints the lines of tf_cnn_benchmarks. `output` must outlive the result.
EvaluationWatcher evaluation_printer(const Output& output, int64_t display_every, double goal);

}  // namespace cnnbench::commands
