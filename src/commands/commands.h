#pragma once

#include "cli/command.h"
#include "error/error.h"

namespace cnnbench::commands {

using cli::boolean_flag, cli::choice_flag, cli::group, cli::number_flag, cli::text_flag;
using cli::Command, cli::Flag, cli::Flags, cli::NamedPath, cli::Words;

// Each command is in a file of its own name, with its options struct and its flags.
//
// To add a flag to one command, add a member to that options struct and a definition (see
// cli/flags.h) to the command's list. Flags that several commands share are in job.cpp (model, data
// and steps), device_options.cpp and training_options.cpp. If tf_flags.cpp lists the name, remove
// it there. To record the value, see record/record.h and harness/config_record.cpp.
//
// To add a command, declare it here and list it in main_program() in program.cpp.
Command benchmark_command();
Command check_command();
Command compare_command();
Command devices_command();
Command doctor_command();
Command models_command();
Command plan_command();
Command report_command();
Command speedup_command();
Command sweep_command();
Command validate_command();

// Makes the command accept the flags of tf_cnn_benchmarks that are not honoured. Before it runs,
// a flag that would change what is measured is refused unless it has its default value, and one
// line on standard error names the flags that only tuned TensorFlow.
Command with_tf_flags(Command command);

// `cnnbench` with all of its commands.
const cli::Program& main_program();

// Runs a command line, prints any error, and returns the exit status.
int run_program(const cli::Program& program, const Words& words);

}  // namespace cnnbench::commands
