#include <memory>

#include "cli/generated.h"
#include "commands/commands.h"
#include "commands/shared/output.h"

namespace cnnbench::commands {
namespace {

int run_help_command(const Words& names) {
  if (names.size() > 1) {
    refuse("help takes the name of one command, not {} words", names.size());
  }
  const cli::Program& program = main_program();
  print_to(stdout,
           help_text(program, program.command(names.empty() ? "" : names[0]), cli::Help::kShort));
  return 0;
}

}  // namespace

Command help_command() {
  const auto names = std::make_shared<Words>();
  return {"help",      "Lists the commands with examples, or the flags of one command.",
          {},          [names] { return run_help_command(*names); },
          "[COMMAND]", names.get()};
}

}  // namespace cnnbench::commands
