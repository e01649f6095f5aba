#pragma once

#include "commands/shared/flags.h"

namespace cnnbench::commands {

// Returns the shell command that runs a TensorFlow cluster's benchmark with mpirun. `worker_hosts`
// is that flag's list of HOST:PORT, and `given` has the flags that the benchmark honours, each as
// "--name=value". Each worker becomes one rank for each of its GPUs.
std::string mpirun_line(const std::string& worker_hosts, const Words& given);

}  // namespace cnnbench::commands
