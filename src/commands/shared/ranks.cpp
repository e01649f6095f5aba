#include "commands/shared/ranks.h"

#include <algorithm>

#include "commands/shared/failure_output.h"
#include "distributed/local_process_group.h"
#include "distributed/mpi_process_group.h"
#include "error/current_error.h"
#include "os/progress_line.h"
#include "os/terminal.h"
#include "text/words.h"

namespace cnnbench::commands {

int start_ranks(const Words& words, const DeviceOptions& options, const std::vector<int>& gpus) {
  std::vector<RankStart> ranks;
  for (const int gpu : gpus) {
    RankStart& rank = ranks.emplace_back();
    rank.device = options.may_use_gpus() ? fmt::format("gpu:{}", gpu) : lower_case(options.device);
    // NCCL refuses two ranks on one GPU unless it takes them for two machines.
    if (std::ranges::count(gpus, gpu) > 1) {
      rank.environment.push_back(fmt::format("NCCL_HOSTID=cnnbench-{}", ranks.size()));
    }
  }
  os::hide_progress();
  return run_local_process_group(words, ranks);
}

std::unique_ptr<ProcessGroup> join_process_group(const DeviceOptions& options) {
  if (std::unique_ptr<ProcessGroup> process_group = join_local_process_group()) {
    return process_group;
  }
  const bool joins_launched = options.variable_update == VariableUpdate::kHorovod ||
                              options.variable_update == VariableUpdate::kIndependent;
  if (launched_processes() == 1 || !joins_launched) {
    return nullptr;
  }
  if (const int count = options.num_gpus.value_or(1); count > 1) {
    refuse("under mpirun or srun each process takes one device, so leave out --num_gpus={}", count);
  }
  return join_mpi_process_group();
}

int run_as_rank(const std::unique_ptr<ProcessGroup>& joined,
                const std::function<int(ProcessGroup&)>& work) {
  ProcessGroup& process_group = joined ? *joined : single_process();
  if (process_group.rank() > 0) {
    os::hide_progress();
  }
  try {
    return work(process_group);
  } catch (const std::exception&) {
    // Our own launcher writes the failure of its ranks, and mpirun does not.
    if (joined && launched_processes() > 1) {
      write_failure(current_error());
    }
    process_group.abandon(current_error());
  }
  return static_cast<int>(Status::kDevice);
}

NextRun agree_on_next_run(ProcessGroup& process_group, bool follows) {
  const int signal = os::interrupt_signal();
  const std::vector<NextRun> all =
      process_group.all_gather_values(NextRun{follows, signal == 0 ? 0 : 128 + signal});
  return {all[0].follows, std::ranges::max(all, {}, &NextRun::interrupt_status).interrupt_status};
}

}  // namespace cnnbench::commands
