#include "harness/benchmark.h"
#include "harness/config_record.h"
#include "harness/timed_loop.h"
#include "os/host.h"
#include "record/environment.h"

namespace cnnbench {
namespace {

class NoDevice final : public StepRunner {
 public:
  void submit() override {}
  StepResult collect() override { return {}; }
};

}  // namespace

record::Record run_input_only(const Model& model, const BenchmarkSettings& settings,
                              const BenchmarkWatcher& watcher) {
  const Stopwatch stopwatch;
  const Split split =
      times_validation_images(settings.mode) ? Split::kValidation : Split::kTraining;
  const PipelineSettings pipeline =
      pipeline_settings(model.graph, settings.training, settings.data, split);
  const size_t bytes = Pipeline::kSlots * pipeline.layout().bytes();
  if (const size_t usable = os::host_memory().usable_bytes; bytes > usable) {
    fail(Status::kOutOfMemory, "a batch of {} does not fit in memory", pipeline.batch_size);
  }
  record::Record record;
  record.config = config_record(model, settings, pipeline.decoding_threads);
  record.device = {
      .kind = "cpu", .name = os::cpu_name(), .memory_bytes = os::host_memory().total_bytes};
  record.environment = record::this_environment(settings.label);

  std::vector<uint8_t> slots(bytes);
  NoDevice device;
  Feeder feeder(device, settings.training);
  feeder.start(settings.data.stream, pipeline, slots.data());
  record.setup_seconds = stopwatch.seconds();
  watcher.set_up(record);
  Rank rank(settings, watcher, record);
  const TimedLoop loop{feeder, rank, settings, watcher, record};
  loop.warm_up({});
  watcher.warmed_up();
  loop.time_steps({}, [](const StepResult&) {});
  feeder.report_skipped(record);
  record.peak_memory_bytes = os::peak_resident_bytes();
  record.complete = !rank.interrupted();
  return record;
}

}  // namespace cnnbench
