#include "distributed/mpi_process_group.h"

#include "os/environment.h"
#include "os/own_module.h"
#include "os/shared_library.h"
#include "os/system.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr const char* kMpiModule = "mpi";

struct Launch {
  int processes = 1;
  bool is_first = true;
};

// An mpirun inside a Slurm job sets Slurm's variables too, for its own daemons.
Launch read_launch() {
  for (const auto& [size, rank] : {std::pair{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                                   {"PMI_SIZE", "PMI_RANK"},
                                   {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}}) {
    if (const auto count = leading_number(os::environment(size))) {
      return {static_cast<int>(std::clamp(*count, 1.0, 1e9)),
              leading_number(os::environment(rank)).value_or(0) == 0};
    }
  }
  return {};
}

}  // namespace

int launched_processes() {
  return read_launch().processes;
}

bool is_first_launched() {
  return read_launch().is_first;
}

std::unique_ptr<ProcessGroup> join_mpi_process_group() {
  if (os::kSystem.why_no_mpi != nullptr) {
    fail(Status::kDevice, "a job of {} processes needs MPI, and {}", launched_processes(),
         os::kSystem.why_no_mpi);
  }
  const std::string file = os::module_file(kMpiModule);
  const os::SharedLibrary module(file);
  if (file.empty() || !module) {
    fail(Status::kDevice,
         "a job of {} processes needs MPI, which does not load ({}). Build cnnbench where the "
         "launcher's MPI is installed with its headers, as by 'apt install libopenmpi-dev'. "
         "--num_gpus uses one machine's GPUs without MPI",
         launched_processes(),
         file.empty() ? "there is no " + os::module_name(kMpiModule) : module.problem());
  }
  std::unique_ptr<ProcessGroup> process_group(
      os::enter_module<ProcessGroup>(module, file, kMpiModuleEntry));
  if (process_group->size() != launched_processes()) {
    fail(Status::kDevice,
         "the launcher started {} processes, and MPI joined {}. Use the mpirun of the MPI that "
         "cnnbench was built with, or srun with --mpi=pmix",
         launched_processes(), process_group->size());
  }
  return process_group;
}

std::string describe_mpi() {
  constexpr const char* kQuery = "MPI_Get_library_version";
  constexpr size_t kMaxBytes = 32768;  // above every MPI's MPI_MAX_LIBRARY_VERSION_STRING
  const std::string file = os::module_file(kMpiModule);
  if (file.empty()) {
    return "no module: this build does not join jobs of mpirun or srun";
  }
  const os::SharedLibrary module(file);
  auto* query = module.find<int(char*, int*)>(kQuery);
  if (query == nullptr) {
    return fmt::format("only mpirun and srun need it, and it does not load ({})", module.problem());
  }
  std::string text(kMaxBytes, '\0');
  int length = 0;
  query(text.data(), &length);
  text.resize(text.find_first_of(std::string_view(",\n\0", 3)));
  return text + ", " + module.file_of(kQuery);
}

}  // namespace cnnbench
