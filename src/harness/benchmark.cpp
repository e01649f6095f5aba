#include "harness/benchmark.h"

#include <fmt/format.h>

#include <algorithm>

#include "error/error.h"
#include "harness/config_record.h"
#include "harness/disturbance.h"
#include "harness/layer_rows.h"
#include "harness/rank.h"
#include "harness/setup.h"
#include "harness/step_dump.h"
#include "harness/step_loop.h"
#include "harness/step_trace.h"
#include "harness/telemetry.h"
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

record::Record blank_record(const DeviceInfo& device, const Model& model, const Plan& plan,
                            const BenchmarkSettings& settings) {
  record::Record record;
  record.config = config_record(model, settings, device.threads);
  record.device = device_record(device, settings.gpu);
  record.environment = record::this_environment(settings.label);
  record.environment.libraries = device.libraries;
  record.model = {model.graph.parameters(), model.graph.forward_macs()};
  record.first_step = settings.checkpoint != nullptr ? settings.checkpoint->state.step : 0;
  record.step_flops = plan.training.replicas * flops(plan);
  return record;
}

// The stages of one run. Each adds what it finds to the record.
class Run {
 public:
  Run(Backend& backend, const Model& model, const BenchmarkSettings& settings,
      const BenchmarkWatcher& watcher)
      : backend_(backend), model_(model), settings_(settings), watcher_(watcher) {}

  const record::Record& record() const { return record_; }

  // This and warm_up return false after an interrupt.
  bool set_up() {
    const Stopwatch stopwatch;
    const PrepareOptions options = interruptible_options();
    try {
      require_fit(backend_, model_.graph, plan_.training, options);
      // The evaluation comes first, so that the training's workspaces take only what it leaves.
      if (settings_.evaluations.is_on && rank_.leads()) {
        set_up_evaluation(settings_.evaluations.batch_size);
      }
      executable_ = cnnbench::set_up(backend_, plan_, options);
    } catch (const Interrupted&) {
      executable_.reset();
    }
    if (settings_.process_group != nullptr ? rank_.all_stop() : !executable_) {
      return false;
    }
    load_weights(plan_, first_weights(), *executable_);
    start_feeding();
    if (rank_.peers() != nullptr) {
      executable_->start_exchange();
    }
    record_.config.arithmetic = executable_->choices().arithmetic;
    record_.config.data_format = executable_->choices().layout;
    record_.setup_seconds = stopwatch.seconds();
    watcher_.set_up(record_);
    return true;
  }

  bool warm_up() {
    const Stopwatch stopwatch;
    if (!settings_.num_warmup_batches) {
      executable_->raise_clocks(kClockRaisingSeconds);
    }
    take_steps(0, record_.config.num_warmup_batches, "warm-up", [&](const StepResult& result) {
      record_.warmup_loss.push_back(result.loss + result.decay_loss);
    });
    record_.warmup_seconds = stopwatch.seconds();
    return !rank_.all_stop();
  }

  void time_steps() {
    watcher_.warmed_up();
    record_.step_seconds.reserve(settings_.num_batches);
    record_.loss.reserve(settings_.num_batches);
    TelemetryRecorder telemetry(settings_.gpu);
    DisturbanceMeter disturbance(plan_.training.stream.has_value());
    if (settings_.process_group != nullptr) {
      settings_.process_group->barrier();
    }
    const Span span = take_timed_steps_or_save();
    disturbance.finish(record_);
    telemetry.finish(record_,
                     executable_->batch_bytes() + (evaluation_ ? evaluation_->batch_bytes() : 0));
    if (span.steps == 0) {
      return;
    }
    if (span.clocks_disagree(record_.device.is_gpu()) &&
        (rank_.leads() || rank_.peers() == nullptr)) {
      record_.notes.push_back(
          fmt::format("The steps add up to {:.3f} s and the host's clock says {:.3f} s; the total "
                      "uses the longer.",
                      span.device_seconds, span.host_seconds));
    }
    timed_seconds_ = span.seconds(record_.device.is_gpu());
    record_.images_per_sec = span.steps * record_.config.batch_size / timed_seconds_;
    feeder_->report_wait(timed_seconds_, record_);
  }

  // Does everything after the timed steps. The weights are saved first, because later measurements
  // may take more training steps.
  void examine() {
    saver_.finish(paused());
    const int64_t last_step = feeder_->state().step;
    feeder_->report_skipped(record_);
    feeder_.reset();
    const ImageSourcePointer& validation = settings_.data.validation;
    const bool is_tested = rank_.leads() && !settings_.evaluates && !has_reached_goal_ &&
                           (evaluation_ || (validation && validation->resident_set() != nullptr &&
                                            plan_.training.pretrained_layer == 0));
    const Choices& choices = executable_->choices();
    record_.peak_memory_bytes =
        record_.device.is_gpu() ? choices.memory_bytes : os::peak_resident_bytes();
    if ((is_tested || settings_.weights != nullptr) && !rank_.interrupted()) {
      save_weights(plan_, *executable_, weights());
    }
    record_.notes.insert(record_.notes.begin(), choices.notes.begin(), choices.notes.end());
    rank_.finish(plan_, *executable_, own_seconds_);
    if (settings_.evaluates) {
      conclude_evaluation();
    }
    add_efficiency(settings_.gpu, record_);
    if (timed_seconds_ > 0 && timed_seconds_ < kShortSpanSeconds && !settings_.evaluates) {
      record_.notes.push_back(fmt::format(
          "The timed span was short ({:.2g} s); more --num_batches give a steadier figure.",
          timed_seconds_));
    }
    if (rank_.leads() && settings_.time_layers && !record_.step_seconds.empty()) {
      time_layers();
    }
    if (rank_.leads() && !settings_.trace_path.empty() && !rank_.interrupted()) {
      os::write_file(
          settings_.trace_path,
          trace_text(plan_, choices.fused_ops, executable_->time_fused_ops(), record_.device.name));
    }
    if (is_tested && !rank_.interrupted()) {
      test(last_step);
    }
    record_.complete = !rank_.interrupted();
  }

 private:
  Weights& weights() { return settings_.weights != nullptr ? *settings_.weights : own_weights_; }

  const Weights& first_weights() {
    return settings_.checkpoint != nullptr ? settings_.checkpoint->tensors : weights();
  }

  DataPlace first_place() const {
    return settings_.checkpoint != nullptr && !plan_.training.forward_only
               ? settings_.checkpoint->place
               : DataPlace{};
  }

  PausedRun paused() { return {plan_, *executable_, *feeder_, first_place(), record_}; }

  void start_feeding() {
    feeder_ = std::make_unique<Feeder>(*executable_, plan_.training);
    if (plan_.training.stream) {
      const auto neighbours =
          std::ranges::count(record_.replicas, os::host_name(), &record::Replica::host);
      PipelineSettings pipeline =
          pipeline_settings(model_.graph, plan_.training, settings_.data,
                            settings_.evaluates ? Split::kValidation : Split::kTraining,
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

  // If a step dump was asked for, the run's first step is taken alone and then written.
  Span take_steps(int64_t done, int64_t count, const char* stage,
                  const std::function<void(const StepResult&)>& on_step) {
    if (dumped_ || settings_.dump_path.empty() || count == 0) {
      const auto stop = [&] {
        wish_ = wish_ == Wish::kGoOn ? rank_.before_step(is_timing_ && saver_.is_time()) : wish_;
        return wish_ != Wish::kGoOn;
      };
      return run_steps(*feeder_, count, stage, on_step, stop, done);
    }
    const Span first = run_steps(*feeder_, 1, stage, on_step, [] { return false; });
    if (rank_.leads() || rank_.peers() != nullptr) {
      write_step_dump(settings_.dump_path, model_, plan_, backend_.device(), *executable_,
                      first_weights(), rank_.peers());
    }
    dumped_ = true;
    return first + take_steps(1, count - 1, stage, on_step);
  }

  Span take_timed_steps() {
    const auto on_step = [&](const StepResult& result) {
      record_.step_seconds.push_back(result.seconds);
      record_.loss.push_back(result.loss + result.decay_loss);
      own_seconds_ += result.seconds - result.exchange_seconds.value_or(result.seconds);
      layer_timer_.add(executable_->last_fused_op_seconds());
      accuracy_.add(result, plan_.training.batch_size);
      watcher_.stepped(result);
    };
    is_timing_ = true;
    saver_.restart_clock();
    feeder_->begin_timing();
    const std::set<int64_t>& evaluated = settings_.evaluations.after_steps;
    for (Span span;;) {
      const auto next = evaluated.upper_bound(span.steps);
      const int64_t end =
          std::min(settings_.num_batches, next == evaluated.end() ? INT64_MAX : *next);
      span =
          span + take_steps(span.steps, std::min(end - span.steps, saver_.steps_left(span.steps)),
                            "timed", on_step);
      if (wish_ == Wish::kStop || span.steps == settings_.num_batches) {
        return span;
      }
      if (pause(span.steps, span.steps == end)) {
        return span;
      }
    }
  }

  // Returns whether the training ends here. The pipeline stands still, since batches made now would
  // be free. The other ranks wait on the host, where no limit takes a slow disk for a hang.
  bool pause(int64_t steps, bool evaluates) {
    feeder_->set_held(true);
    saver_.pause(steps, paused());
    const bool ends = evaluates && evaluate_during_training();
    if (rank_.peers() != nullptr) {
      rank_.peers()->barrier();
    }
    feeder_->set_held(false);
    wish_ = Wish::kGoOn;
    return ends;
  }

  // Damaged data ends the run, but what was learned before it is sound.
  Span take_timed_steps_or_save() {
    try {
      return take_timed_steps();
    } catch (const Error& error) {
      if (error.status() == Status::kBadInput && rank_.leads()) {
        feeder_->drain();
        saver_.finish(paused());
      }
      throw;
    }
  }

  void set_up_evaluation(int64_t batch_size) {
    Training training = plan_.training;
    training.batch_size = batch_size > 0 ? batch_size : training.batch_size;
    evaluation_ = std::make_unique<Evaluation>(backend_, model_.graph, training, settings_.data,
                                               interruptible_options());
  }

  void evaluate(int64_t step, bool is_final) {
    const bool is_aloud = settings_.evaluations.is_on;
    const EvaluationWatcher watcher = is_aloud ? watcher_.evaluation : EvaluationWatcher{};
    watcher.began(step, is_final);
    if (const std::optional<Accuracy> accuracy =
            evaluation_->run(weights(), settings_.evaluations.batches, watcher.stepped,
                             watcher_.interrupted, record_)) {
      accuracy->put_into(record_);
      watcher.ended(*accuracy);
    }
  }

  // Returns whether the accuracy ends the training. The other ranks wait for rank 0 here.
  bool evaluate_during_training() {
    const double goal = settings_.evaluations.stop_at_top_1;
    if (rank_.leads()) {
      save_weights(plan_, *executable_, own_weights_);
      evaluate(feeder_->state().step, false);
      has_reached_goal_ = goal > 0 && record_.test_accuracy >= goal;
      watcher_.evaluation.decided(has_reached_goal_);
    }
    return rank_.peers() != nullptr ? rank_.peers()->any(has_reached_goal_) : has_reached_goal_;
  }

  void conclude_evaluation() {
    if (settings_.process_group != nullptr) {
      accuracy_.add_ranks(*settings_.process_group);
    }
    if (!rank_.interrupted()) {
      accuracy_.put_into(record_);
      watcher_.evaluation.ended(accuracy_);
    }
  }

  // A CPU has timed its layers during the timed steps. On a GPU that would keep the ops from
  // overlapping, so extra steps are timed here.
  void time_layers() {
    const double step_seconds = record_.config.batch_size / record_.images_per_sec;
    const int passes =
        layer_timer_.is_empty()
            ? static_cast<int>(std::clamp(kLayerPassSeconds / step_seconds, 3.0, 100.0))
            : 0;
    for (int pass = 1; pass <= passes && !watcher_.interrupted(); ++pass) {
      settings_.prepare.progress(fmt::format("Timing the layers, pass {} of {}", pass, passes));
      layer_timer_.add(executable_->time_fused_ops());
    }
    if (!layer_timer_.is_empty()) {
      record_.layers = layer_timer_.table(plan_, executable_->choices().fused_ops);
    }
  }

  // Measures test accuracy. The training executable is freed first, to make room for inference.
  void test(int64_t step) {
    executable_.reset();
    try {
      if (!evaluation_) {
        set_up_evaluation(0);
      }
    } catch (const Interrupted&) {
      return;
    }
    evaluate(step, true);
  }

  Backend& backend_;
  const Model& model_;
  const BenchmarkSettings& settings_;
  const BenchmarkWatcher& watcher_;
  Plan plan_ = lower(model_.graph, settings_.training);
  record::Record record_ = blank_record(backend_.device(), model_, plan_, settings_);
  Rank rank_{backend_, settings_, watcher_, record_};
  std::unique_ptr<Evaluation> evaluation_;
  std::unique_ptr<Executable> executable_;
  std::unique_ptr<Feeder> feeder_;
  Saver saver_{settings_.saves};
  Accuracy accuracy_;
  Weights own_weights_;
  LayerTimer layer_timer_;
  double timed_seconds_ = 0;
  double own_seconds_ = 0;  // the timed steps' time without the gradient exchange, if known
  bool dumped_ = false;
  bool is_timing_ = false;
  Wish wish_ = Wish::kGoOn;
  bool has_reached_goal_ = false;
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
  Run run(backend, model, settings, watcher);
  if (run.set_up()) {
    if (run.warm_up()) {
      run.time_steps();
    }
    run.examine();
  }
  return run.record();
}

}  // namespace cnnbench
