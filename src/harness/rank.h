#pragma once

#include "harness/benchmark.h"
#include "os/stopwatch.h"

namespace cnnbench {

// What a rank asks for before a step. The greatest of the ranks' votes wins. kFinish says that the
// time is up, and kStop that the run is interrupted.
enum class Vote { kContinue, kPause, kFinish, kStop };

// One rank's part in a job. All ranks must make the same calls in the same order.
class Rank {
 public:
  // Lists the devices of all ranks in the record, if there are several.
  Rank(const BenchmarkSettings& settings, const BenchmarkWatcher& watcher, record::Record& record);

  // Only rank 0 writes files, times layers and tests.
  bool leads() const { return group_.rank() == 0; }
  // The ranks with which this one exchanges gradients, and which so take each step together.
  ProcessGroup& peers() const { return record_.config.exchanges() ? group_ : single_process(); }

  bool interrupted() const { return watcher_.interrupted() || has_stopped_; }
  // This gives the same answer on all ranks.
  bool all_stop() { return count_votes(Vote::kContinue) == Vote::kStop; }
  // This gives the same answer on all peers.
  Vote vote_before_step(Vote own);

  // Checks that the replicas are equal, and completes the record with every rank's own speed.
  // `own_seconds` is the time of the timed steps without their exchange, or zero where unknown.
  void finish(const Plan& plan, Executable& executable, double own_seconds);

 private:
  Vote count_votes(Vote own);
  double images_per_sec_alone(StepRunner& runner) const;

  ProcessGroup& group_;
  const BenchmarkWatcher& watcher_;
  record::Record& record_;
  bool has_stopped_ = false;
  int64_t steps_between_votes_ = 1;
  int64_t steps_since_vote_ = 0;
  Stopwatch since_vote_;
};

}  // namespace cnnbench
