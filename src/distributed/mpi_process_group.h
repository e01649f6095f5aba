#pragma once

#include <memory>

#include "distributed/process_group.h"

// This is the process group of a job that mpirun or srun has started. The program does not link
// MPI: it loads a module that does.
namespace cnnbench {

// Returns the number of processes in this job, or one if no launcher started it.
int launched_processes();

// Whether this is the job's first process, or its only one.
bool is_first_launched();

// If MPI does not load or is not the launcher's MPI, this fails with a message that says what to
// install.
std::unique_ptr<ProcessGroup> join_mpi_process_group();

// The release and file of the MPI that a job would use, or why there is none. It starts no job.
std::string describe_mpi();

// This is the module's only exported function. See os/own_module.h.
constexpr const char* kMpiModuleEntry = "cnnbench_mpi_process_group";

}  // namespace cnnbench
