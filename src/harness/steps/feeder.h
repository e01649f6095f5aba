#pragma once

#include "backend/backend.h"
#include "data/streamed/pipeline.h"
#include "graph/graph.h"
#include "harness/steps/real_data.h"
#include "record/record.h"

namespace cnnbench {

// Returns the settings of a pipeline that feeds this training. `ranks_on_host` share the cores.
PipelineSettings pipeline_settings(const Graph& graph, const Training& training,
                                   const RealData& data, Split split, int ranks_on_host = 1);

// Gives each step its batch, and counts the steps and images. Until `start` is called, the steps
// need no feeding, and only pass through.
class Feeder final : public StepRunner {
 public:
  Feeder(StepRunner& runner, const Training& training)
      : runner_(runner),
        batch_size_(training.batch_size),
        stride_(training.global_batch_size()),
        is_latency_(training.latency),
        state_(training.start) {}

  // `slots` has room for Pipeline::kSlots batches.
  void start(ImageSourcePointer source, const PipelineSettings& settings, uint8_t* slots);

  void submit() override;
  StepResult collect() override;
  int steps_in_flight() const override { return runner_.steps_in_flight(); }

  // Collects the steps in flight.
  void drain();
  void set_held(bool is_held);

  // These hold when no step is in flight. The state lacks the loss scale.
  const TrainingState& state() const { return state_; }
  std::optional<DataPlace> place() const;

  void begin_timing();
  // Adds the wait for input since begin_timing to the record, with its cause if it matters.
  void report_wait(double timed_seconds, record::Record& record) const;
  // Counts and names the images that did not decode, unless the record has that note already.
  void report_skipped(record::Record& record) const;
  int64_t skipped_images() const { return pipeline_ ? std::ssize(pipeline_->skipped()) : 0; }

 private:
  struct Fed {
    int64_t images;
    double wait_seconds;  // what the device's own clock does not see of the wait
  };

  StepRunner& runner_;
  int64_t batch_size_;
  int64_t stride_;
  bool is_latency_;
  TrainingState state_;
  std::deque<Fed> in_flight_;
  std::optional<Pipeline> pipeline_;
  PipelineWork before_timing_;
  int64_t timed_images_ = 0;
  double wait_seconds_ = 0;
};

}  // namespace cnnbench
