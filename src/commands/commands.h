#pragma once

#include "commands/shared/flags.h"

namespace cnnbench::commands {

// Each command is in a file of its own name, with its options struct and its flags. To add one,
// declare it here and list it in main_program(). CONTRIBUTING.md says how to add a flag.
Command benchmark_command();
Command check_command();
Command compare_command();
Command devices_command();
Command doctor_command();
Command help_command();
Command models_command();
Command plan_command();
Command quick_command();
Command report_command();
Command speedup_command();
Command sweep_command();
Command trend_command();
Command validate_command();

// `cnnbench` with all of its commands.
const cli::Program& main_program();

// Runs a command line, prints any error, and returns the exit status.
int run_program(const cli::Program& program, const Words& words);

}  // namespace cnnbench::commands
