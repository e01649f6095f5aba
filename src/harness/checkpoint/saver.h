#pragma once

#include "harness/checkpoint/train_dir.h"
#include "harness/steps/feeder.h"
#include "harness/steps/interlude.h"
#include "os/stopwatch.h"

namespace cnnbench {

// The steps are timed steps of this run. Zero turns a setting off.
struct SaveSchedule {
  TrainDir* train_dir = nullptr;  // null on all ranks but the first
  int64_t every_steps = 0;
  int64_t every_seconds = 0;
};

// Saves the checkpoints of one run. Its clock starts with it.
class Saver {
 public:
  Saver(const SaveSchedule& schedule, const Plan& plan, Executable& executable,
        const Feeder& feeder, DataPlace first_place)
      : schedule_(schedule),
        plan_(plan),
        executable_(executable),
        feeder_(feeder),
        first_place_(first_place) {}

  Interlude interlude();
  // Saves the last step, and adds a note.
  void finish(record::Record& record);

 private:
  void save();

  SaveSchedule schedule_;
  const Plan& plan_;
  Executable& executable_;
  const Feeder& feeder_;
  DataPlace first_place_;
  Stopwatch since_last_;
  int64_t last_step_ = plan_.training.start.step;
  int64_t saves_ = 0;
  double seconds_ = 0;
};

}  // namespace cnnbench
