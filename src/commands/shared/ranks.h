#pragma once

#include "commands/shared/device_options.h"
#include "distributed/process_group.h"

// The protocol of a command that runs as several processes, one rank for each device.
namespace cnnbench::commands {

// Starts this program with `words` once for each GPU, and returns the job's exit status.
int start_ranks(const Words& words, const DeviceOptions& options, const std::vector<int>& gpus);

// Returns this process's group if start_ranks, mpirun or srun made it a rank, and otherwise null.
std::unique_ptr<ProcessGroup> join_process_group(const DeviceOptions& options);

// Runs `work` in the group, or in single_process() if that is null, and returns its exit status. An
// error in it ends the whole job.
int run_as_rank(const std::unique_ptr<ProcessGroup>& joined,
                const std::function<int(ProcessGroup&)>& work);

struct NextRun {
  bool follows;          // rank 0 decides this
  int interrupt_status;  // 128 + the signal that any rank has received, or zero
};

// All ranks must call this after each run.
NextRun agree_on_next_run(ProcessGroup& process_group, bool follows);

}  // namespace cnnbench::commands
