#pragma once

#include "cli/command.h"

namespace cnnbench::cli {

struct CommandLine {
  const Command* command;
  Arguments arguments{};
  bool wants_help = false;
  bool wants_version = false;
};

// Reads flags as Abseil does, since that is how tf_cnn_benchmarks' users write them: --flag=value,
// --flag value, -flag value, --flag, --noflag and --flag=False. Hyphens may stand for underscores.
CommandLine parse_command_line(std::vector<std::string> words);

}  // namespace cnnbench::cli
