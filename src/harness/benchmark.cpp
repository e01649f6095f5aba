#include "harness/benchmark.h"

#include <fmt/format.h>

#include <algorithm>

#include "error/error.h"
#include "harness/config_record.h"
#include "harness/disturbance.h"
#include "harness/steps/layer_rows.h"
#include "harness/steps/setup.h"
#include "harness/steps/step_dump.h"
#include "harness/steps/step_trace.h"
#include "harness/telemetry.h"
#include "harness/timed_loop.h"
#include "nvidia/gpu_diagnosis.h"
#include "os/host.h"
#include "os/output_file.h"
#include "os/stopwatch.h"
#include "plan/lower.h"
#include "record/environment.h"

namespace cnnbench {
namespace {

constexpr double kClockRaisingSeconds = 1;
constexpr double kShortSpanSeconds = 2;
constexpr double kLayerPassSeconds = 5;

struct Interrupted {};

// What the timed steps add up to.
struct StepTotals {
  double seconds = 0;
  double own_seconds = 0;  // without the gradient exchange, if that is known
  LayerTimer layers{};
  Accuracy accuracy{};
};

record::Record blank_record(const DeviceInfo& device, const Model& model, const Plan& plan,
                            const BenchmarkSettings& settings) {
  record::Record record;
  record.config = config_record(model, settings, device.threads);
  record.device = device_record(device, settings.gpu);
  record.environment = record::this_environment(settings.label);
  record.environment.libraries = device.libraries;
  record.model = model_facts(model.graph);
  record.first_step = settings.checkpoint != nullptr ? settings.checkpoint->state.step : 0;
  record.step_flops = plan.training.replicas * flops(plan);
  return record;
}

Advance advance_at_pace(Advance::Stage stage, int64_t done, int64_t total,
                        const Stopwatch& since_start) {
  return {stage, done, total,
          done > 0 ? std::optional(since_start.seconds() / done * (total - done)) : std::nullopt};
}

// Returns a step dump as an interlude, which follows the first step.
Interlude first_step_dump(std::function<void()> write) {
  return {.next_step = [](int64_t done) { return done == 0 ? 1 : kNever; },
          .run =
              [write = std::move(write)] {
                write();
                return true;
              }};
}

// The stages of one run. Each adds what it finds to the record.
class Run {
 public:
  Run(Backend& backend, const Model& model, const BenchmarkSettings& settings,
      const BenchmarkWatcher& watcher)
      : backend_(backend), model_(model), settings_(settings), watcher_(watcher) {}

  record::Record run() {
    if (set_up()) {
      train();
      summarise();
      time_layers();
      test();
      record_.complete = !rank_.interrupted();
    }
    return record_;
  }

 private:
  // Returns false after an interrupt.
  bool set_up() {
    const Stopwatch stopwatch;
    if (rank_.peers().size() > 1) {
      std::ranges::copy(backend_.join_process_group(rank_.peers()),
                        std::back_inserter(record_.environment.libraries));
    }
    try {
      require_fit(backend_, model_.graph, plan_.training, settings_.prepare);
      // The evaluation comes first, so that the training's workspaces take only what it leaves.
      if (settings_.mode == Mode::kTrainingWithEvaluation && rank_.leads()) {
        set_up_evaluation();
      }
      executable_ = cnnbench::set_up(backend_, plan_, interruptible_options());
    } catch (const Interrupted&) {
      executable_.reset();
    }
    if (rank_.all_stop()) {
      return false;
    }
    load_weights(plan_, first_weights(), *executable_);
    start_feeding();
    if (rank_.peers().size() > 1) {
      executable_->start_exchange();
    }
    record_.config.arithmetic = executable_->choices().arithmetic;
    record_.config.data_format = executable_->choices().layout;
    record_.setup_seconds = stopwatch.seconds();
    watcher_.set_up(record_);
    return true;
  }

  void train() {
    const TimedLoop loop{*feeder_, rank_, settings_, watcher_, record_};
    std::vector<Interlude> interludes;
    if (!settings_.dump_path.empty() && (rank_.leads() || rank_.peers().size() > 1)) {
      interludes.push_back(first_step_dump([this] {
        write_step_dump(settings_.dump_path, model_, plan_, backend_.device(), *executable_,
                        first_weights(), rank_.peers());
      }));
    }
    if (!settings_.num_warmup_batches) {
      const Stopwatch stopwatch;
      executable_->raise_clocks(kClockRaisingSeconds);
      record_.warmup_seconds = stopwatch.seconds();
    }
    if (record_.config.num_warmup_batches > 0) {
      loop.warm_up(std::exchange(interludes, {}));
    }
    Saver saver(settings_.saves, plan_, *executable_, *feeder_, first_place());
    interludes.insert(interludes.end(), {saver.interlude(), evaluation_interlude()});
    try {
      if (!rank_.all_stop()) {
        time_steps(loop, interludes);
      }
    } catch (const Error& error) {
      // Damaged data ends the run, but what was learned before it is sound.
      if (error.status() == Status::kBadInput && rank_.leads()) {
        feeder_->drain();
        saver.finish(record_);
      }
      throw;
    }
    saver.finish(record_);
  }

  void time_steps(const TimedLoop& loop, const std::vector<Interlude>& interludes) {
    watcher_.warmed_up();
    TelemetryRecorder telemetry(settings_.gpu);
    DisturbanceMeter disturbance(plan_.training.input.stream.has_value());
    settings_.process_group->barrier();
    const double seconds = loop.time_steps(interludes, [&](const StepResult& step) {
      totals_.own_seconds += step.seconds - step.exchange_seconds.value_or(step.seconds);
      totals_.layers.add(executable_->last_fused_op_seconds());
      totals_.accuracy.add(step, plan_.training.batch_size);
    });
    disturbance.finish(record_);
    const std::vector<nvidia::GpuReading> readings = telemetry.finish(
        record_, executable_->batch_bytes() + (evaluation_ ? evaluation_->batch_bytes() : 0));
    if (settings_.readings != nullptr) {
      std::ranges::copy(readings, std::back_inserter(*settings_.readings));
    }
    totals_.seconds = seconds;
  }

  // The weights are copied first, because later measurements may take more training steps.
  void summarise() {
    feeder_->report_skipped(record_);
    feeder_.reset();
    const Choices& choices = executable_->choices();
    record_.peak_memory_bytes =
        record_.device.is_gpu() ? choices.memory_bytes : os::peak_resident_bytes();
    if ((is_tested() || settings_.weights != nullptr) && !rank_.interrupted()) {
      save_weights(plan_, *executable_, weights());
    }
    record_.notes.insert(record_.notes.begin(), choices.notes.begin(), choices.notes.end());
    rank_.finish(plan_, *executable_, totals_.own_seconds);
    add_efficiency(settings_.gpu, record_);
    if (settings_.mode == Mode::kEvaluation) {
      totals_.accuracy.add_ranks(*settings_.process_group);
      if (!rank_.interrupted()) {
        totals_.accuracy.put_into(record_, settings_.data, record_.skipped_images);
        watcher_.evaluation.ended(totals_.accuracy);
      }
    } else if (totals_.seconds > 0 && totals_.seconds < kShortSpanSeconds) {
      record_.notes.push_back(
          fmt::format("The timed span was short ({:.2g} s); {} a steadier figure.", totals_.seconds,
                      settings_.duration_seconds > 0 ? "a longer --duration gives"
                                                     : "more --num_batches give"));
    }
  }

  // A CPU has timed its layers during the timed steps. On a GPU that would keep the ops from
  // overlapping, so extra steps are timed here.
  void time_layers() {
    if (!rank_.leads() || record_.step_seconds.empty()) {
      return;
    }
    const std::vector<FusedOp>& fused_ops = executable_->choices().fused_ops;
    const double steps = kLayerPassSeconds * record_.images_per_sec / record_.config.batch_size;
    const int passes = settings_.time_layers && totals_.layers.is_empty()
                           ? static_cast<int>(std::clamp(steps, 3.0, 100.0))
                           : 0;
    const Stopwatch stopwatch;
    for (int pass = 0; pass < passes && !watcher_.interrupted(); ++pass) {
      watcher_.advanced(advance_at_pace(Advance::Stage::kLayers, pass, passes, stopwatch));
      totals_.layers.add(executable_->time_fused_ops());
    }
    if (settings_.time_layers && !totals_.layers.is_empty()) {
      record_.layers = totals_.layers.table(plan_, fused_ops);
    }
    if (!settings_.trace_path.empty() && !rank_.interrupted()) {
      os::write_file(
          settings_.trace_path,
          trace_text(plan_, fused_ops, executable_->time_fused_ops(), record_.device.name));
    }
  }

  // Measures test accuracy. The training executable is freed first, to make room for inference.
  void test() {
    executable_.reset();
    try {
      if (is_tested() && !rank_.interrupted()) {
        set_up_evaluation();
        evaluate(true);
      }
    } catch (const Interrupted&) {
      return;
    }
  }

  // A data set that is held in memory is tested at the end of every training.
  bool is_tested() const {
    const ImageSourcePointer& validation = settings_.data.validation;
    const bool is_resident = validation && validation->resident_set() != nullptr &&
                             model_.graph.is_classifier() &&
                             std::holds_alternative<objective::Predict>(plan_.training.objective);
    return rank_.leads() && settings_.mode != Mode::kEvaluation && !has_reached_goal() &&
           (evaluation_ || is_resident);
  }

  bool has_reached_goal() const {
    const double goal = settings_.evaluations.stop_at_top_1;
    return goal > 0 && record_.test_accuracy >= goal;
  }

  // The last step is left out, because the final evaluation follows it.
  Interlude evaluation_interlude() {
    const auto next_step = [this](int64_t done) {
      const int64_t next =
          settings_.evaluations.next_step(done, plan_.training.global_batch_size());
      return next < settings_.num_batches ? next : kNever;
    };
    const auto run = [this] {
      if (rank_.leads()) {
        save_weights(plan_, *executable_, weights());
        evaluate(false);
        watcher_.evaluation.decided(has_reached_goal());
      }
      return !rank_.peers().any(has_reached_goal());
    };
    return {next_step, run};
  }

  void set_up_evaluation() {
    if (!evaluation_) {
      evaluation_ =
          std::make_unique<Evaluation>(backend_, model_.graph, plan_.training, settings_.data,
                                       settings_.evaluations, interruptible_options());
    }
  }

  void evaluate(bool is_final) {
    EvaluationWatcher watcher =
        settings_.mode == Mode::kTrainingWithEvaluation ? watcher_.evaluation : EvaluationWatcher{};
    watcher.began(
        plan_.training.start.step + std::ssize(record_.warmup_loss) + std::ssize(record_.loss),
        is_final);
    const Stopwatch stopwatch;
    int64_t done = 0;
    const auto advance = [&] {
      watcher_.advanced(
          advance_at_pace(Advance::Stage::kEvaluation, done++, evaluation_->batches(), stopwatch));
    };
    watcher.stepped = [&, stepped = watcher.stepped](const StepResult& step) {
      stepped(step);
      advance();
    };
    advance();
    evaluation_->run(weights(), watcher, watcher_.interrupted, record_);
  }

  Weights& weights() { return settings_.weights != nullptr ? *settings_.weights : own_weights_; }

  const Weights& first_weights() {
    return settings_.checkpoint != nullptr ? settings_.checkpoint->tensors : weights();
  }

  DataPlace first_place() const {
    return settings_.checkpoint != nullptr && !plan_.training.forward_only
               ? settings_.checkpoint->place
               : DataPlace{};
  }

  void start_feeding() {
    feeder_ = std::make_unique<Feeder>(*executable_, plan_.training);
    if (plan_.training.input.stream) {
      const auto neighbours =
          std::ranges::count(record_.replicas, os::host_name(), &record::Replica::host);
      PipelineSettings pipeline = pipeline_settings(
          model_.graph, plan_.training, settings_.data,
          times_validation_images(settings_.mode) ? Split::kValidation : Split::kTraining,
          std::max(static_cast<int>(neighbours), 1));
      pipeline.start = first_place();
      feeder_->start(settings_.data.stream, pipeline,
                     executable_->allocate_batches(Pipeline::kSlots * pipeline.layout().bytes()));
    }
  }

  PrepareOptions interruptible_options() const {
    PrepareOptions options = settings_.prepare;
    options.progress = [this](const std::string& activity) {
      if (watcher_.interrupted()) {
        throw Interrupted{};
      }
      settings_.prepare.progress(activity);
    };
    return options;
  }

  Backend& backend_;
  const Model& model_;
  const BenchmarkSettings& settings_;
  const BenchmarkWatcher& watcher_;
  Plan plan_ = lower(model_.graph, settings_.training);
  record::Record record_ = blank_record(backend_.device(), model_, plan_, settings_);
  Rank rank_{settings_, watcher_, record_};
  std::unique_ptr<Evaluation> evaluation_;
  std::unique_ptr<Executable> executable_;
  std::unique_ptr<Feeder> feeder_;
  Weights own_weights_;
  StepTotals totals_;
};

}  // namespace

record::Device device_record(const DeviceInfo& device, const nvidia::Gpu* gpu) {
  const int capability = device.compute_capability;
  return {to_string(device.kind),
          device.name,
          device.index,
          device.memory_bytes,
          device.instruction_set,
          capability == 0 ? "" : nvidia::capability_text(capability),
          device.sm_count,
          gpu != nullptr ? gpu->driver_model() : "",
          gpu != nullptr ? gpu->uuid() : ""};
}

record::Record run_benchmark(Backend& backend, const Model& model,
                             const BenchmarkSettings& settings, const BenchmarkWatcher& watcher) {
  return Run(backend, model, settings, watcher).run();
}

}  // namespace cnnbench
