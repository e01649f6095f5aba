#pragma once

#include "cli/command.h"

namespace cnnbench::cli {

enum class Help { kShort, kFull };
enum class Generated { kManPage, kBash, kZsh, kFish, kPowerShell };

// The chosen command, and the flags that every command takes.
struct CommandLine {
  const Command* command = nullptr;
  std::optional<Help> help{};
  std::optional<std::string> version{};  // the module of --version=cuda13; "" for plain --version
  std::optional<Generated> generate{};
  NamedPath flagfile{};
  std::string undefok{};  // the normaliser acts on this and on `flagfile`
  // The paths that the command's words name.
  std::vector<NamedPath> inputs{};
  std::vector<NamedPath> outputs{};
  std::vector<NamedPath> outputs_among_operands{};  // written as "--json a.json", beside operands
};

Flags shared_flags(CommandLine& line);

// Checks the flags and fills the options struct of the chosen command, unless the line asks only
// for help, the version or a generated file. If an unknown flag belongs to a command of `related`,
// the message says so.
CommandLine parse_command_line(const Program& program, const Words& typed, const Program& related);

}  // namespace cnnbench::cli
