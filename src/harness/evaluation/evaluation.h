#pragma once

#include <set>
#include "distributed/process_group.h"
#include "harness/steps/feeder.h"
#include "harness/steps/interlude.h"
#include "harness/steps/trained.h"

namespace cnnbench {

// Counts right answers. Each image counts once, and a batch's empty places do not count.
struct Accuracy {
  int64_t images = 0;
  int64_t top_1 = 0;
  int64_t top_5 = 0;
  bool is_finite = true;

  void add(const StepResult& step, int64_t batch_size);
  // All ranks must call this. It adds the others' counts.
  void add_ranks(ProcessGroup& process_group);

  double top_1_share() const { return static_cast<double>(top_1) / static_cast<double>(images); }
  double top_5_share() const { return static_cast<double>(top_5) / static_cast<double>(images); }
  // Stores the shares, or else a note. It refuses if too many images were skipped, since they did
  // not decode, or were not read.
  void put_into(record::Record& record, const RealData& data, int64_t skipped) const;
};

// Returns the batches that take each validation image once, or `asked` if that is above zero and
// fewer. Synthetic data has no end, so it takes 100 unless asked.
int64_t evaluation_batches(const RealData& data, int64_t global_batch_size, int64_t asked);

// The steps are timed steps of the training. Zero takes a setting's default.
struct EvaluationSchedule {
  std::set<int64_t> after_steps{};
  int64_t batch_size = 0;
  int64_t batches = 0;
  double stop_at_top_1 = 0;
  double every_images = 0;  // if set, this is at least a batch, and replaces `after_steps`

  // Returns the first step after `done` that an evaluation follows, or kNever.
  int64_t next_step(int64_t done, int64_t global_batch_size) const;
};

struct EvaluationWatcher {
  std::function<void(int64_t step, bool is_final)> began = [](int64_t, bool) {};
  std::function<void(const StepResult&)> stepped = [](const StepResult&) {};
  std::function<void(const Accuracy&)> ended = [](const Accuracy&) {};
  std::function<void(bool has_reached_goal)> decided = [](bool) {};
};

// Inference on the validation images, with the weights of a training run.
class Evaluation {
 public:
  Evaluation(Backend& backend, const Graph& graph, const Training& training, const RealData& data,
             const EvaluationSchedule& schedule, const PrepareOptions& options);

  // Puts the accuracy into the record, unless `stop` ends it early. Skipped images are named there.
  void run(const Weights& weights, const EvaluationWatcher& watcher,
           const std::function<bool()>& stop, record::Record& record);
  int64_t batches() const { return batches_; }
  size_t batch_bytes() const { return executable_->batch_bytes(); }

 private:
  const RealData& data_;
  Plan plan_;
  int64_t batches_;
  std::unique_ptr<Executable> executable_;
  PipelineSettings pipeline_;
  uint8_t* slots_ = nullptr;
};

}  // namespace cnnbench
