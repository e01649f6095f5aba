#include "commands/shared/evaluation_options.h"

#include <cmath>

#include "report/run_text.h"

namespace cnnbench::commands {
namespace {

constexpr const char* kAtSteps = "eval_during_training_at_specified_steps";
constexpr const char* kAtEpochs = "eval_during_training_at_specified_epochs";

int64_t batches_for(double images, int64_t batch_size) {
  return static_cast<int64_t>(
      std::clamp<double>(std::ceil(images / batch_size), 1, kMaxBatches + 1));
}

std::vector<double> listed_numbers(const char* flag, const std::string& text, bool are_whole) {
  std::vector<double> numbers;
  for (const std::string& item : text.empty() ? Words() : cli::read_list(flag, text)) {
    numbers.push_back(are_whole ? cli::read_integer(flag, item, 1, kMaxBatches)
                                : cli::read_number(flag, item, 0, kMaxBatches));
  }
  return numbers;
}

std::set<int64_t> evaluated_steps(const EvaluationOptions& options,
                                  const BenchmarkSettings& settings) {
  const int64_t batch_size = settings.training.global_batch_size();
  const auto epoch = static_cast<double>(settings.training.input.epoch_images);
  std::set<int64_t> steps;
  for (const double step : listed_numbers(kAtSteps, options.at_steps, true)) {
    steps.insert(static_cast<int64_t>(step));
  }
  for (const double epochs : listed_numbers(kAtEpochs, options.at_epochs, false)) {
    steps.insert(batches_for(epochs * epoch, batch_size));
  }
  return steps;
}

// Returns zero unless the evaluations repeat.
double images_between_evaluations(const EvaluationOptions& options, const Training& training) {
  if (options.every_steps == 0 && options.every_epochs == 0) {
    return 0;
  }
  return std::max(options.every_epochs * training.input.epoch_images,
                  std::max<double>(options.every_steps, 1) * training.global_batch_size());
}

// Returns zero if no flag limits an evaluation.
int64_t asked_batches(const EvaluationOptions& options, const RealData& data, int64_t batch_size) {
  constexpr int64_t kSyntheticEpoch = 50'000;
  const int64_t epoch = data.validation ? data.validation->count() : kSyntheticEpoch;
  return options.epochs > 0 ? batches_for(options.epochs * epoch, batch_size) : options.batches;
}

}  // namespace

Flags evaluation_flags(EvaluationOptions& options) {
  const auto any = [](const char* name, auto& target, const char* help, double most = kMaxBatches) {
    return rare(number_flag(name, target, 0, most, help));
  };
  return {
      boolean_flag("eval", options.eval, "measure the newest checkpoint's accuracy"),
      any("eval_batch_size", options.batch_size, "of an evaluation; default --batch_size",
          kMaxBatchSize),
      any("num_eval_batches", options.batches, "its length; default: all validation images"),
      any("num_eval_epochs", options.epochs, "or this share of them"),
      any("eval_interval_secs", options.interval_seconds, "repeat --eval after this pause"),
      rare(number_flag("eval_during_training_every_n_steps", options.every_steps, 0, kMaxBatches,
                       "evaluate after so many timed steps")),
      rare(number_flag("eval_during_training_every_n_epochs", options.every_epochs, 0, 1e6,
                       "or after so many epochs")),
      rare(may_be_empty(text_flag(kAtSteps, options.at_steps, "LIST", "or after these steps"))),
      rare(may_be_empty(text_flag(kAtEpochs, options.at_epochs, "LIST", "or after these epochs"))),
      rare(number_flag("stop_at_top_1_accuracy", options.stop_at_top_1, 0, 1,
                       "end the training once it is this good"))};
}

JobOptions with_mode(const EvaluationOptions& options, bool input_only, JobOptions job) {
  const std::array is_given = {options.every_steps > 0, options.every_epochs > 0,
                               !listed_numbers(kAtSteps, options.at_steps, true).empty(),
                               !listed_numbers(kAtEpochs, options.at_epochs, false).empty()};
  const auto schedules = std::ranges::count(is_given, true);
  if (schedules > 1) {
    refuse("give only one of the --eval_during_training flags");
  }
  if (job.training.latency && (options.eval || input_only || schedules == 1)) {
    refuse("--latency times inference alone, so it does not go with {}",
           schedules == 1 ? "the --eval_during_training flags"
                          : (input_only ? "--input_only" : "--eval"));
  }
  if (schedules == 1 && (options.eval || job.training.forward_only || input_only)) {
    refuse("--{} trains nothing, so it does not go with the --eval_during_training flags",
           input_only ? "input_only" : (options.eval ? "eval" : "forward_only"));
  }
  if (options.stop_at_top_1 > 0 && schedules == 0) {
    refuse("--stop_at_top_1_accuracy needs a flag such as --eval_during_training_every_n_steps");
  }
  if ((options.eval || schedules == 1) && options.batches > 0 && options.epochs > 0) {
    refuse(
        "--num_eval_batches and --num_eval_epochs both set an evaluation's length: give one of "
        "them");
  }
  if (options.eval) {
    job.mode = input_only ? Mode::kEvaluationInput : Mode::kEvaluation;
    job.training.batch_size = options.batch_size > 0 ? options.batch_size : job.training.batch_size;
  } else if (input_only || schedules == 1) {
    job.mode = input_only ? Mode::kTrainingInput : Mode::kTrainingWithEvaluation;
  }
  return job;
}

void plan_evaluation(const EvaluationOptions& options, const StepOptions& steps,
                     BenchmarkSettings& settings) {
  const Training& training = settings.training;
  if (times_validation_images(settings.mode)) {
    const int64_t asked = asked_batches(options, settings.data, training.global_batch_size());
    settings.num_warmup_batches = 0;
    settings.num_batches =
        evaluation_batches(settings.data, training.global_batch_size(),
                           asked > 0 ? asked : timed_batches(steps, training, 0));
  } else if (settings.mode == Mode::kTrainingWithEvaluation) {
    // Rank 0 evaluates alone, so it takes the other ranks' batches too.
    const int64_t batch_size = options.batch_size > 0 ? options.batch_size : training.batch_size;
    settings.evaluations = {
        evaluated_steps(options, settings), batch_size,
        asked_batches(options, settings.data, batch_size * training.replicas) * training.replicas,
        options.stop_at_top_1, images_between_evaluations(options, training)};
  }
}

EvaluationWatcher evaluation_printer(const Output& output, int64_t display_every, double goal) {
  const auto lines = std::make_shared<report::EvaluationLines>(display_every);
  EvaluationWatcher watcher;
  watcher.began = [=, &output](int64_t step, bool is_final) {
    *lines = report::EvaluationLines(display_every);
    output.print(
        fmt::format("Running {}evaluation at global_step {}\n", is_final ? "final " : "", step));
  };
  watcher.stepped = [=, &output](const StepResult& step) {
    output.print(lines->add(step.seconds, step.images));
  };
  watcher.ended = [&output](const Accuracy& accuracy) {
    if (accuracy.is_finite) {
      output.print(
          report::accuracy_line(accuracy.top_1_share(), accuracy.top_5_share(), accuracy.images));
    }
  };
  watcher.decided = [=, &output](bool has_reached_goal) {
    output.print(has_reached_goal
                     ? fmt::format("Stopping, as eval accuracy at least {} was reached\n", goal)
                     : "Resuming training\n");
  };
  return watcher;
}

}  // namespace cnnbench::commands
