#pragma once

#include "backend/team.h"
#include "commands/device_options.h"

// The protocol of a command that runs as several processes, one rank for each device.
namespace cnnbench::commands {

// Starts this program with `words` once for each GPU, and returns the job's exit status.
int start_ranks(const Words& words, const DeviceOptions& options, const std::vector<int>& gpus);

// The team of this process, if start_ranks, mpirun or srun has made it a rank. Otherwise null.
std::unique_ptr<Team> join_team(const DeviceOptions& options);

// Returns the exit status of `work`. An error in it ends the whole job.
int run_as_rank(Team& team, const std::function<int()>& work);

struct NextRun {
  bool follows;          // rank 0 decides this
  int interrupt_status;  // 128 + the signal that any rank has received, or zero
};

// All ranks call it after each run. `team` is null for a single process.
NextRun agree_on_next_run(Team* team, bool follows);

}  // namespace cnnbench::commands
