#include "cli/command.h"

#include <fmt/core.h>

#include "text/table.h"
#include "text/words.h"

namespace cnnbench::cli {

const std::vector<Command>& commands() {
  static const std::vector<Command> all = {benchmark_command(), models_command(), check_command(),
                                           plan_command()};
  return all;
}

std::string help_text(const Command& command) {
  const bool is_benchmark = command.name.empty();
  std::string text = fmt::format("{}\n\nUsage: cnnbench {} [FLAGS]{}{}\n", command.summary,
                                 is_benchmark ? "[COMMAND]" : command.name,
                                 command.operands.empty() ? "" : " ", command.operands);
  if (is_benchmark) {
    Table table{"ll", {}};
    for (size_t i = 1; i < commands().size(); ++i) {
      table.rows.push_back({"  " + commands()[i].name, commands()[i].summary});
    }
    text += "\nCommands, each with its own --help:\n" + aligned_text(table);
  }
  for (const FlagGroup& group : command.groups) {
    Table table{"ll", {}};
    for (const Flag& flag : group.flags) {
      const std::string value = flag.placeholder.empty() ? "" : "=" + flag.placeholder;
      const std::string choices = flag.choices.empty() ? "" : join(flag.choices, ", ") + "; ";
      table.rows.push_back({"  --" + flag.name + value, choices + flag.help});
    }
    text += "\n" + group.title + ":\n" + aligned_text(table);
  }
  return text;
}

}  // namespace cnnbench::cli
