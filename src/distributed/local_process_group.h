#pragma once

#include <memory>

#include "distributed/process_group.h"

// A local process group runs on one machine and needs no MPI. The process that the user started
// opens no device. It starts the ranks, relays their messages, and ends them all when one fails.
namespace cnnbench {

struct RankStart {
  std::string device;                      // a name for messages, such as "gpu:1"
  std::vector<std::string> environment{};  // NAME=VALUE
};

// Runs this program with these arguments once for each rank, and returns the job's exit status.
// Throws the error of the first rank that fails, with its name.
int run_local_process_group(const std::vector<std::string>& arguments,
                            const std::vector<RankStart>& ranks);

// Returns the process group in a process that run_local_process_group started, and null otherwise.
std::unique_ptr<ProcessGroup> join_local_process_group();

}  // namespace cnnbench
