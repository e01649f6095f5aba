#pragma once

#include "cli/command.h"
#include "error/error.h"

namespace cnnbench::commands {

using cli::boolean_flag, cli::choice_flag, cli::group, cli::number_flag, cli::text_flag;
using cli::Command, cli::Flag, cli::Flags, cli::NamedPath, cli::Words;

// Makes the command accept the flags of tf_cnn_benchmarks that are not honoured. Before it runs,
// a flag that would change what is measured is refused unless it has its default value, and one
// line on standard error names the flags that only tuned TensorFlow.
Command with_tf_flags(Command command);

}  // namespace cnnbench::commands
