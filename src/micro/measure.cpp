#include "micro/measure.h"

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <deque>

#include "harness/steps/setup.h"
#include "plan/lower.h"
#include "validate/rates.h"

namespace cnnbench::micro {
namespace {

constexpr int kGpuGemmSize = 4096;
constexpr int kMaxStepIterations = 5;
constexpr double kWakingSeconds = 0.25;

// With a learning rate of zero the update does all its work, but leaves the weights unchanged.
Training without_learning(Training training) {
  training.optimizer.schedule = Schedule{.rates = {0}};
  return training;
}

// One workload on the device. It takes memory only from its first case to its last.
class Subject {
 public:
  Subject(Backend& backend, const Workload& workload, const PrepareOptions& options) {
    require_fit(backend, workload.graph, workload.training, options);
    plan_ = lower(workload.graph, without_learning(workload.training));
    executable_ = backend.prepare(plan_, options);
    measurement = {workload.name, workload.training.batch_size,
                   distinct_cases(plan_, executable_->choices().fused_ops)};
  }

  void open(const PrepareOptions& options) {
    initialise(*executable_, plan_, options);
    executable_->raise_clocks(kWakingSeconds);
  }

  void close() { executable_.reset(); }

  // The timed step is queued behind another step, so that it does not wait for the host.
  double time_step() {
    const bool can_queue = executable_->steps_in_flight() > 1;
    executable_->submit();
    if (can_queue) {
      executable_->submit();
      executable_->collect();
    }
    return executable_->collect().seconds;
  }

  // The step is first run up to this fused op, so that the op sees real values.
  double time_fused_op(size_t position) {
    for (; next_ < position; ++next_) {
      executable_->run_fused_op(next_);
    }
    return executable_->time_alone(position);
  }

  Measurement measurement{};

 private:
  Plan plan_;
  std::unique_ptr<Executable> executable_;
  size_t next_ = 0;
};

// Registers the cases with Google Benchmark. It is also their reporter and prints nothing, because
// the tables are printed per model.
class Session : public benchmark::BenchmarkReporter {
 public:
  explicit Session(const Settings& settings) : settings_(settings) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() override { benchmark::ClearRegisteredBenchmarks(); }

  void add(Backend& backend, const Workload& workload) {
    Subject& subject = subjects_.emplace_back(backend, workload, settings_.prepare);
    enrol(fmt::format("{}/step/{}", workload.name, workload.training.batch_size),
          std::min(settings_.iterations, kMaxStepIterations), subject,
          [&subject](benchmark::State& state) {
            iterate(state, subject.measurement.step_seconds, [&] { return subject.time_step(); });
          });
    for (Case& c : subject.measurement.cases) {
      enrol(fmt::format("{}/{}/{}", workload.name, c.ops, c.shape), settings_.iterations, subject,
            [this, &subject, &c](benchmark::State& state) {
              iterate(state, c.seconds, [&] { return subject.time_fused_op(c.position); });
              set_counters(state, c);
            });
    }
  }

  bool ReportContext(const Context& /*context*/) override {
    limits_ = settings_.limits();
    return true;
  }

  void ReportRuns(const std::vector<Run>& /*runs*/) override {}

  void close_subject() {
    if (current_ != nullptr) {
      current_->close();
      settings_.measured(current_->measurement);
    }
  }

 private:
  using Body = std::function<void(benchmark::State&)>;

  // The iteration count is fixed, because flushing the cache takes far longer than a short kernel.
  void enrol(const std::string& name, int iterations, Subject& subject, const Body& body) {
    benchmark::RegisterBenchmark(name.c_str(),
                                 [=, this, &subject](benchmark::State& state) {
                                   turn_to(subject);
                                   settings_.prepare.progress(name);
                                   body(state);
                                 })
        ->Iterations(iterations)
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  }

  void turn_to(Subject& subject) {
    if (current_ != &subject) {
      close_subject();
      current_ = &subject;
      subject.open(settings_.prepare);
    }
  }

  static void iterate(benchmark::State& state, std::vector<double>& seconds,
                      const std::function<double()>& time) {
    time();
    while (state.KeepRunning()) {
      state.SetIterationTime(seconds.emplace_back(time()));
    }
  }

  void set_counters(benchmark::State& state, const Case& c) const {
    const auto rate = [](double amount) {
      return benchmark::Counter(amount, benchmark::Counter::kIsIterationInvariantRate);
    };
    state.counters["flops_per_second"] = rate(c.flops);
    state.counters["bytes_per_second"] = rate(c.fused_op.bytes);
    state.counters["share_of_limit"] =
        rate(time_bound(limits_, c.flops, c.fused_op.bytes, 0).seconds);
    state.SetLabel(c.fused_op.engine);
  }

  const Settings& settings_;
  std::deque<Subject> subjects_;
  Subject* current_ = nullptr;
  Roofline limits_;
};

void set_library_flags(std::vector<std::string> flags) {
  // The library keeps this pointer.
  static std::string program = "cnnbench-micro";
  std::vector<char*> arguments = {program.data()};
  for (std::string& flag : flags) {
    arguments.push_back(flag.data());
  }
  int count = static_cast<int>(arguments.size());
  arguments.push_back(nullptr);
  benchmark::Initialize(&count, arguments.data());
}

}  // namespace

// A GPU uses one GEMM size that fills any card, because each size has to be autotuned.
Roofline measure_limits(Backend& backend, Probe& probe, Precision precision,
                        const PrepareOptions& options) {
  const GemmRate gemm =
      backend.device().is_gpu()
          ? measure_gemm(backend, precision, options.progress, kGpuGemmSize, kGpuGemmSize)
          : measure_gemm(backend, precision, options.progress);
  return {gemm.flops_per_sec, memory_bytes_per_sec(probe, backend.device().usable_bytes)};
}

size_t measure(Backend& backend, const std::vector<Workload>& workloads, const Settings& settings) {
  set_library_flags(settings.library_flags);
  Session session(settings);
  for (const Workload& workload : workloads) {
    session.add(backend, workload);
  }
  const size_t chosen = benchmark::RunSpecifiedBenchmarks(&session);
  session.close_subject();
  return chosen;
}

}  // namespace cnnbench::micro
