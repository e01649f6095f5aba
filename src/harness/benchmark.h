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
}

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
