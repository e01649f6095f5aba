#include "backend/cuda/cuda_executable.h"

#include <algorithm>
#include <utility>

#include "backend/arena_executable.h"
#include "backend/cuda/autotune/schedule_tuner.h"
#include "backend/cuda/nccl/gradient_reducer.h"
#include "backend/cuda/runtime/batch_uploader.h"
#include "backend/cuda/runtime/captured_graph.h"
#include "backend/cuda/runtime/cold_timer.h"
#include "backend/cuda/runtime/round_trip.h"
#include "backend/cuda/runtime/watchdog.h"
#include "backend/kernel_settings.h"
#include "os/stopwatch.h"

namespace cnnbench::cuda {
namespace {

// This much queued work covers a pause of the host, and still lets Ctrl-C act promptly.
constexpr double kSecondsInFlight = 0.05;
constexpr int kMaxInFlight = kReportCount / 2;

std::string arithmetic_text(Precision precision, int compute_capability) {
  if (precision == Precision::kFp32) {
    return "fp32";
  }
  if (precision == Precision::kTf32) {
    return "tf32 products with fp32 sums and storage";
  }
  return has_tensor_cores(compute_capability, precision)
             ? fmt::format("{} with fp32 sums and master weights", to_string(precision))
             : "fp16 as 16-bit storage with fp32 arithmetic";
}

class CudaExecutable : public ArenaExecutable {
 public:
  CudaExecutable(Program program, Reuse reuse, const Streams* streams, int compute_capability,
                 Choices report)
      : ArenaExecutable(program.plan, program.map, reuse),
        program_(std::make_unique<Program>(std::move(program))),
        streams_(streams) {
    edit_choices().layout = program_->layout.channels_last ? "NHWC" : "NCHW";
    edit_choices().arithmetic = arithmetic_text(plan().training.precision, compute_capability);
    edit_choices().notes = std::move(report.notes);
    edit_choices().faults = std::move(report.faults);
  }

  void bind() override {
    if (streams_ == nullptr) {
      fail(Status::kDevice, "a card that is only described cannot run anything");
    }
    memory_ = allocate(choices().memory_bytes, "tensors and workspace");
    reports_ = allocate_mapped(kReportCount * sizeof(gpu::Report));
    std::fill_n(&report(0), kReportCount, gpu::Report{});
    for (int i = 0; i <= kMaxInFlight; ++i) {
      marks_.push_back(make_event(Timing::kOn));
    }
    adopt(memory_.get());
    program_ = std::make_unique<Program>(bind_program(*program_, arena()));
    require_same_buffers(program_->map);
    queue_.emplace(*program_, choices().fused_ops,
                   LaunchSettings{static_cast<gpu::Report*>(device_address(reports_))}, *streams_);
    reset();
    freeze(true);
    step_ = capture_step(*queue_, {}, stream());
    step_seconds_ = step_->time();
    in_flight_ =
        static_cast<int>(std::clamp<double>(kSecondsInFlight / step_seconds_, 2, kMaxInFlight));
    if (plan().training.latency) {
      in_flight_ = 1;
      prepare_round_trip();
    } else if (plan().training.input.stream) {
      // A step's place on the device is then free by the time that its batch is uploaded.
      in_flight_ = kDeviceBatches;
      uploader_.emplace();
    }
    note_lack_of_graph(*step_);
    reset();
  }

  // An executable with guards is only checked one fused op at a time, so it needs no schedule.
  void tune_schedule(const Progress& progress) override {
    prepare_weights();
    if (reuse() != Reuse::kOn) {
      return;
    }
    // An automatic loss scale may start so high that the gradients overflow.
    gpu::Control frozen = first_control(plan().training);
    frozen.frozen = 1;
    frozen.loss_scale = std::min<float>(frozen.loss_scale, OptimizerSettings{}.fp16_loss_scale);
    upload(control(), &frozen, sizeof frozen, stream());
    const ScheduleTrial trial{*program_, arena(), *queue_, *streams_,
                              [this] { poison_transients(); }};
    note_schedule(adopt_fastest_schedule(trial, *step_, step_seconds_, progress, edit_choices()));
    reset_control();
  }

  // Step n lies between marks n and n + 1, so a gap in which the GPU waited counts as step time.
  void submit() override {
    prepare_weights();
    if (started_ == collected_) {
      record(mark(started_), stream());
    }
    const uint8_t* batch = std::exchange(fed_batch_, nullptr);
    was_fed_[started_ % kDeviceBatches] = batch != nullptr;
    if (round_trip_) {
      round_trip_->copy_in(place_of_batch(), batch, stream());
    } else if (batch != nullptr && uploader_) {
      uploader_->upload_before(stream(), started_, place_of_batch(), batch,
                               batch_layout(plan()).bytes());
    }
    begin_step();
    (reducer_ ? reducer_->step() : *step_).launch();
    record(mark(started_), stream());
    if (round_trip_) {
      round_trip_->copy_out(stream());
    }
  }

  StepResult collect() override {
    wait_for(mark(collected_ + 1));
    const double seconds = seconds_between(mark(collected_), mark(collected_ + 1));
    const double wait = was_fed_[collected_ % kDeviceBatches] && uploader_
                            ? seconds_between(mark(collected_), uploader_->arrival(collected_))
                            : 0;
    const gpu::Report done = end_step();
    StepResult result{seconds,
                      done.loss,
                      plan().training.optimizer.settings.weight_decay * done.squares / 2,
                      {done.top_1, done.top_5},
                      done.skipped != 0,
                      std::nullopt,
                      wait};
    if (round_trip_) {
      round_trip_->set_times(result);
    }
    return result;
  }

  void feed(const uint8_t* batch) override { fed_batch_ = batch; }

  uint8_t* allocate_on_host(size_t bytes) override {
    pinned_batches_ = allocate_mapped(bytes);
    return static_cast<uint8_t*>(pinned_batches_.get());
  }

  void read_loss_scale(TrainingState& state) override {
    if (plan().training.optimizer.settings.fp16_enable_auto_loss_scale &&
        plan().training.precision == Precision::kFp16) {
      gpu::Control now{};
      download(&now, control(), sizeof now, stream());
      state.loss_scale = now.loss_scale;
      state.good_steps = now.good_steps;
    }
  }

  int steps_in_flight() const override { return in_flight_; }

  void start_exchange() override {
    freeze(true);
    reducer_.emplace(*streams_->communicator, *program_, arena(), *step_);
    freeze(false);
    in_flight_ = reducer_->agree_on(in_flight_);
    if (step_->is_graph()) {
      note_lack_of_graph(reducer_->step());
    }
  }
  void stop_exchange() override { reducer_->stop(); }

  void raise_clocks(double seconds) override {
    freeze(true);
    for (const Stopwatch stopwatch; stopwatch.seconds() < seconds;) {
      for (int i = 0; i < in_flight_; ++i) {
        step_->launch();
      }
      wait_for(stream());
    }
    freeze(false);
  }

  std::vector<double> time_fused_ops() override {
    prepare_weights();
    if (!timed_step_) {
      std::generate_n(std::back_inserter(borders_), program_->work.size() + 1,
                      [] { return make_event(Timing::kOn); });
      timed_step_.emplace(stream(),
                          [this](bool captured) { queue_->enqueue_between(borders_, captured); });
      split_if_too_long(*timed_step_, step_seconds_);
    }
    begin_step();
    timed_step_->launch();
    wait_for(stream());
    end_step();
    std::vector<double> seconds;
    for (size_t i = 0; i + 1 < borders_.size(); ++i) {
      seconds.push_back(seconds_between(borders_[i], borders_[i + 1]));
    }
    return seconds;
  }

  void run_fused_op(size_t index) override {
    prepare_weights();
    const bool is_last = index + 1 == program_->work.size();
    if (is_last) {
      begin_step();
    }
    queue_->enqueue(index);
    wait_for(stream());
    if (is_last) {
      end_step();
    }
  }

  double time_alone(size_t index) override {
    prepare_weights();
    if (!cold_timer_) {
      cold_timer_.emplace(stream(), [this](size_t fused_op) { queue_->enqueue(fused_op); });
    }
    return cold_timer_->time(index);
  }

 private:
  cudaStream_t stream() const { return streams_->main.stream(); }
  const Event& mark(int64_t step) const { return marks_[step % marks_.size()]; }
  gpu::Report& report(int64_t step) const {
    return static_cast<gpu::Report*>(reports_.get())[step % kReportCount];
  }
  gpu::Control* control() const { return program_->step_control(); }

  void* place_of_batch() const {
    return arena().at<uint8_t>(program_->batches) +
           started_ % kDeviceBatches * batch_layout(plan()).bytes();
  }

  void prepare_round_trip() {
    std::vector<std::span<const std::byte>> outputs;
    for (const PlanOutput& output : plan().outputs) {
      const TensorId host = map().alias_of(output.tensor).host;
      outputs.emplace_back(arena().at<std::byte>(map().find(host)), map().storage(host).bytes());
    }
    round_trip_.emplace(placeholder_batch(plan()), std::move(outputs));
  }

  void begin_step() {
    report(started_).next_rate = static_cast<float>(plan().training.rate_at(started_ + 1));
    ++started_;
  }

  gpu::Report end_step() {
    loss_scale_ = report(collected_).loss_scale;
    return report(collected_++);
  }

  void reset_control() {
    const gpu::Control first = first_control(plan().training);
    upload(control(), &first, sizeof first, stream());
    loss_scale_ = first.loss_scale;
  }

  void reset() {
    clear_arena();
    reset_control();
    for (const Initialiser& initialise : program_->initialisers) {
      initialise(streams_->main);
    }
  }

  void freeze(bool frozen) {
    const int value = frozen ? 1 : 0;
    upload(&control()->frozen, &value, sizeof value, stream());
  }

  void note_lack_of_graph(const CapturedGraph& step) {
    if (!step.is_graph()) {
      edit_choices().notes.push_back(
          fmt::format("Steps are launched call by call, which is slower than one graph, since {}.",
                      step.why_no_graph()));
    }
  }

  void note_schedule(Schedule schedule) {
    for (size_t i = 0; i < program_->work.size(); ++i) {
      std::string& engine = edit_choices().fused_ops[i].engine;
      const bool is_backward =
          plan().ops[choices().fused_ops[i].group.first].phase == Phase::kBackward;
      engine +=
          schedule.small_blocks && is_backward && engine == "cnnbench" ? ", small blocks" : "";
      const bool may_use_pdl = engine.starts_with("cnnbench") && !engine.ends_with("cooperative");
      engine += schedule.pdl && may_use_pdl ? ", PDL" : "";
      engine +=
          schedule.uses_side_stream && program_->work[i].may_use_side_stream ? ", side stream" : "";
    }
  }

  void store_bytes(std::byte* address, size_t bytes,
                   const std::function<void(std::byte*)>& produce) override {
    std::vector<std::byte> staged(bytes);
    produce(staged.data());
    upload(address, staged.data(), bytes, stream());
  }

  void load_bytes(const std::byte* address, size_t bytes,
                  const std::function<void(const std::byte*)>& consume) override {
    std::vector<std::byte> staged(bytes);
    download(staged.data(), address, bytes, stream());
    consume(staged.data());
  }

  void fill_bytes(std::byte* address, size_t bytes, uint8_t value) override {
    check(cudaMemsetAsync(address, value, bytes, stream()), "filling memory");
  }

  double gradient_scale() const override { return loss_scale_; }

  std::unique_ptr<Program> program_;  // it has addresses from `bind` on
  const Streams* streams_;
  std::vector<Event> marks_;
  std::vector<Event> borders_;
  std::optional<StepQueue> queue_;
  std::optional<CapturedGraph> step_;
  std::optional<CapturedGraph> timed_step_;
  std::optional<ColdTimer> cold_timer_;
  std::optional<GradientReducer> reducer_;
  std::optional<BatchUploader> uploader_;
  std::optional<RoundTrip> round_trip_;
  MappedMemory pinned_batches_;
  MappedMemory reports_;
  // This member is destroyed first, and cudaFree waits for any steps still in flight.
  DeviceMemory memory_;
  double step_seconds_ = 0;  // with the plain schedule
  int in_flight_ = 1;
  int64_t started_ = plan().training.start.step;
  int64_t collected_ = started_;
  const uint8_t* fed_batch_ = nullptr;
  std::array<bool, kDeviceBatches> was_fed_{};
  double loss_scale_ = 1;
};

}  // namespace

std::unique_ptr<Executable> make_executable(Program program, Reuse reuse, const Streams* streams,
                                            int compute_capability, Choices report) {
  return std::make_unique<CudaExecutable>(std::move(program), reuse, streams, compute_capability,
                                          std::move(report));
}

}  // namespace cnnbench::cuda
