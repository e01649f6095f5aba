#pragma once

#include <optional>

#include "backend/backend.h"
#include "graph/model.h"
#include "harness/checkpoint/saver.h"
#include "harness/evaluation/evaluation.h"
#include "harness/steps/trained.h"
#include "record/record.h"

namespace cnnbench {

namespace nvidia {
struct Gpu;
struct GpuReading;
}  // namespace nvidia

// A record keeps the time of every step, so a run has at most this many.
constexpr int64_t kMaxBatches = 10'000'000;

struct BenchmarkSettings {
  Training training;
  int64_t num_batches = 100;
  // If absent, a GPU first works for a second to raise its clocks, and default_warmup_batches steps
  // follow.
  std::optional<int64_t> num_warmup_batches{};
  bool time_layers = false;
  std::string dump_path{};
  std::string trace_path{};
  PrepareOptions prepare{};
  int64_t default_warmup_batches = 10;
  RealData data{};
  // If given, the run starts from these weights and stores the trained weights back.
  Weights* weights = nullptr;
  const nvidia::Gpu* gpu = nullptr;  // the GPU whose sensors are read during the timed steps
  // This run is one rank of the group, and `training.replica` must be that rank.
  ProcessGroup* process_group = &single_process();
  std::string variable_update{};  // the process group's mode, as the record spells it
  std::string label{};            // names the machine in place of its host name
  // If given, the run starts from its tensors, and `training.start` must be its state.
  const Checkpoint* checkpoint = nullptr;
  Mode mode = Mode::kBenchmark;
  SaveSchedule saves{};
  EvaluationSchedule evaluations{};
  // If above zero, steps are timed for so long, and `num_batches` is only their limit. The default
  // warm-up then also ends once it has taken a fifth of this time.
  double duration_seconds = 0;
  // If given, the readings of the GPU's sensors are added to it.
  std::vector<nvidia::GpuReading>* readings = nullptr;
};

// How far a run has come. The time left is that of the stage, and for the warm-up also that of the
// timed steps.
struct Advance {
  enum class Stage { kWarmUp, kTimedSteps, kLayers, kEvaluation };

  Stage stage;
  int64_t done;
  int64_t total;  // zero if the clock ends the stage
  std::optional<double> seconds_left{};
};

// Callbacks for the run's events, in the order in which they occur. The record holds what is known
// so far.
struct BenchmarkWatcher {
  std::function<void(const record::Record&)> set_up = [](const record::Record&) {};
  std::function<void()> warmed_up = [] {};
  std::function<void(const StepResult&)> stepped = [](const StepResult&) {};
  // Once this returns true, the run ends early with an incomplete record.
  std::function<bool()> interrupted = [] { return false; };
  EvaluationWatcher evaluation{};
  // This is called at the start of a stage, and after each of its steps.
  std::function<void(const Advance&)> advanced = [](const Advance&) {};
};

// Sets up, warms up and times the steps. A CPU times its layers during those steps, and a GPU in
// extra steps afterwards.
record::Record run_benchmark(Backend& backend, const Model& model,
                             const BenchmarkSettings& settings,
                             const BenchmarkWatcher& watcher = {});

// Times the pipeline of `settings.data` alone, with no device.
record::Record run_input_only(const Model& model, const BenchmarkSettings& settings,
                              const BenchmarkWatcher& watcher);

record::Device device_record(const DeviceInfo& device, const nvidia::Gpu* gpu = nullptr);

}  // namespace cnnbench
