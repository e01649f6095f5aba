#include "cli/command_line.h"

#include <CLI/CLI.hpp>

#include <algorithm>

#include "cli/normalize.h"
#include "cli/pasted_text.h"
#include "error/error.h"
#include "text/words.h"

namespace cnnbench::cli {
namespace {

// Removes the command's name from `words`. Only the first word can name a command.
const Command& take_command(const Program& program, Words& words) {
  if (program.subcommands().empty() || words.empty() || is_flag(words[0])) {
    return program.commands[0];
  }
  const Command& command = program.command(words[0]);
  words.erase(words.begin());
  return command;
}

std::string title(const Program& program, const Command& command) {
  if (!command.name.empty()) {
    return quote(program.name + " " + command.name);
  }
  return program.subcommands().empty() ? quote(program.name) : "the benchmark";
}

// Refuses a word that is no flag of `command`, unless it is an operand.
void require_operand(const std::string& word, const Program& program, const Command& command,
                     const Program& related) {
  if (!is_flag(word)) {
    if (command.operands == nullptr) {
      refuse("unexpected argument {}: a command comes first, and flags are written --name=value",
             quote(word));
    }
    return;
  }
  const std::string name = flag_name(word);
  for (const Command& other : related.commands) {
    if (const Flag* flag = find_flag(other.flags, name)) {
      refuse("--{} is a flag of {}, not of {}", flag->name, title(related, other),
             title(program, command));
    }
  }
  Words names;
  for (const Flag& flag : command.flags) {
    names.push_back("--" + flag.name);
  }
  refuse("unknown flag {}.{} --help lists the flags", quote("--" + name),
         suggestion("--" + name, names));
}

// Checks a value and returns its standard spelling, which is the one that is passed on.
std::string checked(const Flag& flag, const std::string& value) {
  if (!value.empty()) {
    flag.check(value);
  }
  if (flag.syntax == Flag::Syntax::kBoolean) {
    return boolean_in(value) == true ? "true" : "false";
  }
  return flag.choices.empty() ? value : lower_case(value);
}

// The option checks each value as soon as it is read, and keeps the last, unless they add up.
CLI::Option* add_option(CLI::App& app, const Flag& flag) {
  CLI::Option* option = app.add_option("--" + flag.name);
  option = flag.adds_up ? option->take_all() : option->take_last()->trigger_on_parse();
  return option->transform([&flag](const std::string& value) { return checked(flag, value); });
}

// Stores the value in the options struct. An empty one counts as not given.
void store(const Flag& flag, const Words& values) {
  if (!values.empty() && !values.back().empty()) {
    flag.store(flag.adds_up ? join(values, ",") : values.back());
    for (Words* list : flag.given_lists) {
      list->push_back("--" + flag.name + "=" + values.back());
    }
  }
}

void list_paths(const Flag& flag, const std::string& value, const NormalWords& normal,
                bool has_operands, CommandLine& line) {
  const std::string name = "--" + flag.name;
  if (value.empty()) {
    return;
  }
  if (flag.written_files) {
    for (const std::string& file : flag.written_files(value)) {
      line.outputs.push_back({name, file});
    }
    if (has_operands && std::ranges::any_of(normal.words, [&](const Word& word) {
          return word.text == name && word.stood_apart;
        })) {
      line.outputs_among_operands.push_back({name, value});
    }
  } else if (flag.completes_files || flag.completes_folders) {
    for (const std::string& path :
         flag.placeholder == "LIST" ? read_list(flag.name, value) : Words{value}) {
      line.inputs.push_back({name, path});
    }
  }
}

// An error in a flag file's value gets the file's name and the line.
void parse_words(CLI::App& app, const std::vector<Word>& words) {
  Words unread(words.size());  // CLI11 takes words from the back
  std::ranges::transform(words, unread.rbegin(), &Word::text);
  try {
    app.parse(unread);
  } catch (const Error& error) {
    fail(error.status(), "{}{}", words.at(words.size() - unread.size() - 1).place, error.what());
  }
}

}  // namespace

Words Program::subcommand_names() const {
  Words names;
  std::ranges::transform(subcommands(), std::back_inserter(names), &Command::name);
  return names;
}

const Command& Program::command(const std::string& word) const {
  const auto found = std::ranges::find(commands, word, &Command::name);
  if (found == commands.end()) {
    const Words names = subcommand_names();
    refuse("unknown command {}.{} The commands are {}; a model is chosen with --model", quote(word),
           suggestion(word, names), join(names, ", "));
  }
  return *found;
}

Flags shared_flags(CommandLine& line) {
  const auto always = [](Help help) { return [help](const std::string&) { return help; }; };
  Flag help = value_flag("help", line.help, "", "list the usual flags", always(Help::kShort));
  Flag full = value_flag("helpfull", line.help, "", "list all flags", always(Help::kFull));
  Flag version = value_flag("version", line.version, "",
                            "print the release, the commit and the libraries", std::identity());
  Flag file = path_flag("flagfile", line.flagfile, "FILE", "read flags from a file, one a line");
  help.aliases = {"h", "helpshort"};
  help.syntax = full.syntax = version.syntax = Flag::Syntax::kBare;
  file.syntax = Flag::Syntax::kFlagFile;
  // A value of --version is internal: it asks a child process about one CUDA module.
  version.check = [](const auto& module) { read_choice("version", module, {"cuda12", "cuda13"}); };
  return {may_be_empty(help),
          may_be_empty(full),
          version,
          file,
          rare(may_be_empty(
              text_flag("undefok", line.undefok, "LIST", "unknown flags that are no error"))),
          choice_flag("generate", line.generate, {"man", "bash", "zsh", "fish", "powershell"},
                      "print the man page or a shell's completion")};
}

CommandLine parse_command_line(const Program& program, const Words& typed, const Program& related) {
  Words words = words_as_meant(typed);
  const Command& command = take_command(program, words);
  CommandLine line{&command};
  const Flags shared = shared_flags(line);
  const Flags own = command.flags + command.hidden_flags;

  CLI::App app;
  app.set_help_flag();
  // Operands are read as extras, because a positional option would split a path like "[a,b]".
  app.allow_extras();
  for (const Flag& flag : shared) {
    add_option(app, flag)->each(flag.store);
  }
  for (const Flag& flag : own) {
    add_option(app, flag);
  }
  const auto check = [&](const auto& word) { require_operand(word, program, command, related); };
  const NormalWords normal = normalize(words, shared + own, check);
  parse_words(app, normal.words);

  if (!line.help && !line.version && !line.generate) {
    for (const Flag& flag : own) {
      const Words& values = app.get_option("--" + flag.name)->results();
      store(flag, values);
      list_paths(flag, values.empty() ? "" : values.back(), normal, !app.remaining().empty(), line);
    }
    for (const std::string& file : normal.flag_files) {
      line.inputs.push_back({"--flagfile", file});
    }
    for (const std::string& operand : app.remaining()) {
      line.inputs.push_back({"an input", operand});
    }
    if (command.operands != nullptr) {
      *command.operands = app.remaining();
    }
  }
  return line;
}

}  // namespace cnnbench::cli
