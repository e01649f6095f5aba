#include <fmt/core.h>

#include "cli/generated.h"
#include "text/table.h"
#include "text/words.h"

namespace cnnbench::cli {
namespace {

constexpr size_t kHelpColumns = 68;

void add_wrapped_row(Table& table, const std::string& label, const std::string& text) {
  table.rows.push_back({label, ""});
  for (const std::string& word : split(text, ' ')) {
    if (table.rows.back()[1].size() + word.size() >= kHelpColumns) {
      table.rows.push_back({"", ""});
    }
    std::string& line = table.rows.back()[1];
    line += (line.empty() ? "" : " ") + word;
  }
}

std::string examples_text(const Program& program) {
  Table table{"ll", {}};
  for (const auto& [job, arguments] : program.examples) {
    table.rows.push_back({"  " + job, program.name + " " + arguments});
  }
  return "\nExamples:\n" + aligned_text(table);
}

}  // namespace

std::string help_text(const Program& program, const Command& command, Help help) {
  const bool lists_commands = command.name.empty() && !program.subcommands().empty();
  const std::string name = lists_commands ? "[COMMAND]" : command.name;
  Words usage = {program.name, name, "[FLAGS]", command.operands_usage};
  std::erase(usage, "");
  std::string text = command.summary + "\n" + (lists_commands ? examples_text(program) : "") +
                     "\nUsage: " + join(usage, " ");
  if (lists_commands) {
    Table table{"ll", {}};
    for (const Command& subcommand : program.subcommands()) {
      table.rows.push_back({"  " + subcommand.name, subcommand.summary});
    }
    text += ", where each command has its own --help:\n" + aligned_text(table);
  } else {
    text += "\n";
  }
  int left_out = 0;
  for (auto flag = command.flags.begin(); flag != command.flags.end();) {
    const std::string& title = flag->group;
    Table table{"ll", {}};
    for (; flag != command.flags.end() && flag->group == title; ++flag) {
      const std::string value = flag->takes_value() ? "=" + flag->placeholder : "";
      if (flag->is_rare && help != Help::kFull) {
        ++left_out;
      } else {
        add_wrapped_row(table, "  --" + flag->name + value, flag->description());
      }
    }
    text += table.rows.empty() ? "" : "\n" + title + ":\n" + aligned_text(table);
  }
  if (help == Help::kFull && command.name.empty()) {
    text += "\nAny command:\n  --undefok=LIST  unknown flags that are no error\n";
  }
  const std::string more =
      fmt::format("--helpfull adds {} flags that are seldom needed.\n", left_out);
  return text + "\n" + (left_out > 0 ? more : "") +
         "--flagfile=FILE reads flags from a file, one a line. --version names the libraries.\n";
}

}  // namespace cnnbench::cli
