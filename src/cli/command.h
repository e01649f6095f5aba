#pragma once

#include <span>

#include "cli/flags.h"

namespace cnnbench::cli {

struct Command {
  std::string name;  // empty for a program's default command
  std::string summary;
  Flags flags;
  // Owns the options struct that the flags are bound to. Returns the exit status.
  std::function<int()> run;
  // The arguments that are not flags: how the help shows them, and where they are stored.
  std::string operands_usage{};
  Words* operands = nullptr;
  // These flags are accepted, but never listed or suggested.
  Flags hidden_flags{};
};

struct Example {
  std::string job;
  std::string arguments;  // what follows the program's name
};

struct Program {
  std::string name;
  std::vector<Command> commands;  // the first is the default, which runs if none is named
  std::vector<Example> examples{};

  std::span<const Command> subcommands() const { return std::span(commands).subspan(1); }
  Words subcommand_names() const;
  // Refuses a name that is no command.
  const Command& command(const std::string& word) const;
};

}  // namespace cnnbench::cli
