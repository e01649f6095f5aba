#pragma once

#include "commands/shared/job.h"
#include "harness/benchmark.h"

namespace cnnbench::commands {

struct CheckpointOptions {
  NamedPath train_dir{};
  SaveSchedule saves{};
  std::optional<int64_t> kept{};
};

Flags checkpoint_flags(CheckpointOptions& options);

// The checkpoints of one job: the one that it starts from, and the folder that it saves into.
class JobCheckpoints {
 public:
  // All ranks must call this after read_model. Only rank 0 looks at the folder. `job` must outlive
  // the result. For an evaluation, it refuses unless the newest weights can be used.
  JobCheckpoints(const CheckpointOptions& options, Job& job, ProcessGroup& process_group,
                 bool evaluates);

  // Refuses a folder with the trainings of several optimisers.
  void require_one_training() const;

  const Checkpoint* start() const { return start_ ? &*start_ : nullptr; }
  // Call this after attach_data. It makes the job start from the checkpoint, if there is one.
  void resume(Job& job);
  SaveSchedule saves() const;

  // Says where the run starts, or is empty.
  const std::string& note() const { return note_; }
  const Words& warnings() const { return warnings_; }

 private:
  bool saves_checkpoints_;
  SaveSchedule saves_;
  std::unique_ptr<TrainDir> train_dir_;
  std::optional<Checkpoint> start_;
  Words warnings_;
  std::string note_;
};

}  // namespace cnnbench::commands
