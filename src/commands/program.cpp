#include <algorithm>
#include <array>

#include "cli/generated.h"
#include "commands/commands.h"
#include "commands/shared/failure_output.h"
#include "commands/shared/file_rule.h"
#include "commands/shared/output.h"
#include "device/choose_device.h"
#include "device/module_loader.h"
#include "distributed/mpi_process_group.h"
#include "error/current_error.h"
#include "os/process.h"
#include "os/progress_line.h"
#include "os/shared_library.h"
#include "os/system.h"
#include "os/terminal.h"
#include "os/version.h"

// Lists the commands, runs the chosen one, and prints --version and errors.
namespace cnnbench::commands {
namespace {

std::string version_row(const std::string& name, const std::string& text) {
  return fmt::format("{:<8}{}\n", name, text);
}

// If NVRTC is installed, the CUDA module has already loaded it.
std::string nvrtc_text(int cuda_major) {
  const os::SharedLibrary nvrtc(os::nvrtc_library(cuda_major));
  auto* version = nvrtc.find<int(int*, int*)>("nvrtcVersion");
  int major = 0;
  int minor = 0;
  if (version == nullptr || version(&major, &minor) != 0) {
    return "not found";
  }
  return fmt::format("{}.{}, {}", major, minor, nvrtc.file_of("nvrtcVersion"));
}

std::string module_rows(int major) {
  const LoadedModule loaded = load_cuda_major(major);
  const CudaLibraries found = loaded.module->libraries(any_cuda_target());
  return version_row(fmt::format("cuda{}", major), loaded.file) + version_row("CUDA", found.cuda) +
         version_row("cuBLAS", found.cublas) +
         version_row("cuDNN", found.cudnn.empty() ? found.cudnn_problem : found.cudnn) +
         version_row("NVRTC", nvrtc_text(major)) + version_row("NCCL", loaded.module->nccl());
}

// A process can load only one module, since each has a cuDNN of the same name.
std::string module_rows_from_child(int major) {
  const std::string name = fmt::format("cuda{}", major);
  const os::ProcessResult child = os::run_own_program({"--version=" + name}, [] {});
  if (child.exit_status == 0) {
    return child.output;
  }
  const std::string complaint = child.errors.substr(0, child.errors.find('\n'));
  const std::string cause = complaint.substr(complaint.find(' ') + 1);
  return version_row(name, "does not load: " + (child.signal.empty() ? cause : child.signal));
}

// Returns the release and commit, then each library's version. With a `module`, such as "cuda13",
// it returns only that module's lines.
std::string version_text(const std::string& module) {
  if (!module.empty()) {
    return module_rows(std::stoi(module.substr(module.size() - 2)));
  }
  std::string text = fmt::format("cnnbench {}\n", os::version());
  const CpuSurvey cpu = survey_cpu();
  text += cpu.problem.empty() ? "" : version_row("oneDNN", cpu.problem);
  for (const auto& [name, version] : cpu.device.libraries) {
    text += version_row(name, version);
  }
  text += version_row("MPI", describe_mpi());
  const std::vector<int> majors = installed_cuda_majors();
  for (const int major : majors) {
    text += "\n" + module_rows_from_child(major);
  }
  return text +
         (majors.empty() ? version_row("CUDA", "no module: this build has only the CPU") : "");
}

}  // namespace

const cli::Program& main_program() {
  static const cli::Program program{
      "cnnbench",
      {benchmark_command(), quick_command(), models_command(), check_command(), plan_command(),
       devices_command(), doctor_command(), validate_command(), speedup_command(), sweep_command(),
       compare_command(), trend_command(), report_command(), help_command()},
      {{"How fast is this machine?", "quick"},
       {"Time one model's training", "--model=resnet50 --duration=30s --layers"},
       {"Time your network's inference", "--model=mine.onnx --batch_size=1 --latency"},
       {"Is this GPU healthy?", "validate"},
       {"When did it get slower?", "trend nightly/"}}};
  return program;
}

int run_program(const cli::Program& program, const Words& words) {
  os::survive_closed_pipes();
  try {
    const cli::CommandLine line = parse_command_line(program, words, main_program());
    int status = 0;
    if (line.help) {
      print_to(stdout, help_text(program, *line.command, *line.help));
    } else if (line.version) {
      print_to(stdout, version_text(*line.version));
    } else if (line.generate) {
      const std::array kinds = {cli::man_page, cli::bash_completion, cli::zsh_completion,
                                cli::fish_completion, cli::powershell_completion};
      print_to(stdout, kinds.at(static_cast<size_t>(*line.generate))(program));
    } else {
      const os::ProgressLine progress("Working");
      apply_file_rule(line);
      expect_outputs(line);
      if (line.command->operands != nullptr) {
        std::ranges::for_each(line.outputs, require_writable);
      }
      status = line.command->run();
      expect_outputs({.command = line.command});
    }
    require_output_written();
    // The reader of the output may have left after the work was done.
    const int signal = os::interrupt_signal();
    return status == 0 && signal == os::kClosedPipeSignal ? 128 + signal : status;
  } catch (const std::exception&) {
    const Error error = current_error();
    print_message(error.what());
    write_failure(error);
    return static_cast<int>(error.status());
  }
}

}  // namespace cnnbench::commands
