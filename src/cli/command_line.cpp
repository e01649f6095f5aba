#include "cli/command_line.h"

#include <algorithm>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench::cli {
namespace {

const Flag* find_flag(const Command& command, const std::string& name) {
  for (const FlagGroup& group : command.groups) {
    const auto flag = std::ranges::find(group.flags, name, &Flag::name);
    if (flag != group.flags.end()) {
      return &*flag;
    }
  }
  return nullptr;
}

std::string title(const Command& command) {
  return command.name.empty() ? "the benchmark" : "'cnnbench " + command.name + "'";
}

[[noreturn]] void refuse_flag(const Command& command, const std::string& name) {
  for (const Command& other : commands()) {
    if (find_flag(other, name) != nullptr) {
      refuse("--{} is a flag of {}, not of {}", name, title(other), title(command));
    }
  }
  std::vector<std::string> names;
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      names.push_back("--" + flag.name);
    }
  }
  refuse("unknown flag {}.{} --help lists the flags", quote("--" + name),
         suggestion("--" + name, names));
}

const Command& find_command(const std::string& name) {
  std::vector<std::string> names;
  for (const Command& command : commands()) {
    if (command.name == name) {
      return command;
    }
    names.push_back(command.name);
  }
  names.erase(names.begin());
  refuse("unknown command {}.{} The commands are {}; a model is chosen with --model", quote(name),
         suggestion(name, names), join(names, ", "));
}

bool is_flag(const std::string& word) {
  return word.size() > 1 && word[0] == '-';
}

class Parser {
 public:
  explicit Parser(std::vector<std::string> words) : words_(std::move(words)) {
    const bool has_command = !words_.empty() && !is_flag(words_[0]);
    line_.command = &find_command(has_command ? words_[next_++] : "");
  }

  CommandLine parse() {
    while (next_ < words_.size()) {
      const std::string word = words_[next_++];
      is_flag(word) ? read_flag(word) : read_operand(word);
    }
    return line_;
  }

 private:
  void read_operand(const std::string& word) {
    if (line_.command->operands.empty()) {
      refuse("unexpected argument {}: a command comes first, and flags are written --name=value",
             quote(word));
    }
    line_.arguments.operands.push_back(word);
  }

  void read_flag(const std::string& word) {
    const size_t start = word.starts_with("--") ? 2 : 1;
    const size_t equals = std::min(word.find('='), word.size());
    std::string name = word.substr(start, equals - start);
    std::ranges::replace(name, '-', '_');
    if (name == "help" || name == "h" || name == "version") {
      (name == "version" ? line_.wants_version : line_.wants_help) = true;
    } else if (const Flag* flag = find_flag(*line_.command, name)) {
      const std::string value = equals < word.size() ? word.substr(equals + 1) : value_after(*flag);
      if (value.empty()) {
        refuse("--{} needs a value", name);
      }
      line_.arguments.set(*flag, value);
    } else if (const Flag* negated = find_negated(name); negated && equals == word.size()) {
      line_.arguments.set(*negated, "false");
    } else {
      refuse_flag(*line_.command, name);
    }
  }

  const Flag* find_negated(const std::string& name) const {
    const size_t prefix = name.starts_with("no_") ? 3 : 2;
    const Flag* flag =
        name.starts_with("no") ? find_flag(*line_.command, name.substr(prefix)) : nullptr;
    return flag != nullptr && flag->type == FlagType::kBoolean ? flag : nullptr;
  }

  std::string value_after(const Flag& flag) {
    const std::string next = next_ < words_.size() ? words_[next_] : "";
    if (flag.type != FlagType::kBoolean) {
      return next.empty() || next.starts_with("--") ? "" : words_[next_++];
    }
    for (const char* truth : {"true", "false", "0", "1"}) {
      if (lower_case(next) == truth) {
        refuse("'--{0} {1}' would not set the flag: write --{0}={1}", flag.name, next);
      }
    }
    return "true";
  }

  std::vector<std::string> words_;
  size_t next_ = 0;
  CommandLine line_{};
};

}  // namespace

CommandLine parse_command_line(std::vector<std::string> words) {
  return Parser(std::move(words)).parse();
}

}  // namespace cnnbench::cli
