#pragma once

#include "commands/shared/job.h"
#include "harness/benchmark.h"

namespace cnnbench::commands {

struct CheckpointOptions {
  NamedPath train_dir{};
  SaveSchedule saves{};
  int64_t kept = 5;
};

Flags checkpoint_flags(CheckpointOptions& options);

// The checkpoints of one job: the one that it starts from, and the folder that it saves into.
class JobCheckpoints {
 public:
  // All ranks must call this. Only rank 0 looks at the folder. `job` must outlive the result. For
  // an evaluation, it refuses if there are no usable weights.
  JobCheckpoints(const CheckpointOptions& options, const Job& job, bool evaluates);

  // Makes a run start from the checkpoint, if there is one.
  void resume(BenchmarkSettings& settings) const;
  SaveSchedule saves() const;

  // Says where the run starts, or is empty.
  std::string note() const;
  Words warnings() const;

 private:
  bool saves_checkpoints_;
  SaveSchedule saves_;
  std::unique_ptr<TrainDir> train_dir_;
  std::optional<Checkpoint> start_;
};

}  // namespace cnnbench::commands
