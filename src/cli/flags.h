#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

// Flag definitions. Each binds a flag to one member of a command's options struct, which must
// outlive it. The parser, the help, the man page and the completions all read these definitions.
// They do not name CLI11, so that only command_line.cpp compiles its header.
//
// CONTRIBUTING.md says how to add a flag.
namespace cnnbench::cli {

using Words = std::vector<std::string>;

struct Flag {
  enum class Syntax {
    kValue,     // --flag=value or --flag value
    kBoolean,   // --flag, --noflag or --flag=false
    kBare,      // --flag or --flag=value; the next word is never its value
    kFlagFile,  // its value names a file of more flags
  };

  std::string name;
  std::string placeholder;  // stands for the value in the help
  std::string help;
  const void* target;  // the member that `store` writes
  // Stores the last value that was given, or with `adds_up` all of them, joined by commas. It is
  // called once, and only if the command is to run.
  std::function<void(const std::string&)> store;
  // Refuses a bad value. It is called with every value as that is read.
  std::function<void(const std::string&)> check = [](const std::string&) {};
  Syntax syntax = Syntax::kValue;
  std::string group{};  // the title that the help lists it under
  Words aliases{};
  Words choices{};
  bool is_rare = false;
  bool may_be_empty = false;
  bool adds_up = false;               // all its values are stored, as one list with commas
  std::vector<Words*> given_lists{};  // see listed_in

  // What a shell offers as the value, if there are no choices.
  std::function<Words()> completions = [] { return Words(); };
  bool completes_files = false;
  bool completes_folders = false;

  // For a flag that writes, this gives the files that a value stands for. Any other flag that
  // completes files or folders reads them. See commands/shared/file_rule.h.
  std::function<Words(const std::string&)> written_files{};

  bool takes_value() const { return syntax == Syntax::kValue || syntax == Syntax::kFlagFile; }
  // Returns the help text with the choices in front.
  std::string description() const;
};

using Flags = std::vector<Flag>;

Flags operator+(Flags flags, const Flags& more);

// Puts the flags under a title in the help. The flags of a group must stay next to each other.
Flags group(const std::string& title, Flags flags);

// Returns the flag that sets `member`, for a command that borrows it or rewords its help.
Flag& bound_to(Flags& flags, const void* member);

// For each of these flags that the user gives, the parser appends "--name=value" to `list`, in the
// order of `flags`.
Flags listed_in(Words& list, Flags flags);

// These return nothing if `text` is not a value of the type.
std::optional<double> number_in(std::string_view text);
std::optional<bool> boolean_in(std::string_view text);

// These read a value of `flag`, and refuse a bad one with a message that names the flag.
double read_number(const std::string& flag, const std::string& text, double min, double max);
int64_t read_integer(const std::string& flag, const std::string& text, double min, double max);
size_t read_choice(const std::string& flag, const std::string& text, const Words& choices);
// Reads "90", "90s", "30m" or "2h" as seconds, up to a week.
double read_duration(const std::string& flag, const std::string& text, double min_seconds);
Words read_list(const std::string& flag, const std::string& text);

// A target may be a std::optional, which stays empty unless the flag is given.
template <class Target>
using ValueOf = typename decltype(std::optional(std::declval<Target>()))::value_type;

// `read` turns a text into a value of the target, or refuses it.
Flag value_flag(const std::string& name, auto& target, const std::string& placeholder,
                const std::string& help, const auto& read) {
  const auto store = [read, &target](const std::string& text) { target = read(text); };
  return {name, placeholder, help, &target, store, read};
}

// The flag takes only whole numbers if the target is an integer.
template <class Target>
Flag number_flag(const std::string& name, Target& target, double min, double max,
                 const std::string& help) {
  constexpr bool kIsInteger = std::is_integral_v<ValueOf<Target>>;
  return value_flag(name, target, kIsInteger ? "N" : "X", help, [=](const std::string& text) {
    return kIsInteger ? read_integer(name, text, min, max) : read_number(name, text, min, max);
  });
}

// The target is a string, or an enum whose enumerators are in the order of `choices`.
template <class Target>
Flag choice_flag(const std::string& name, Target& target, const Words& choices,
                 const std::string& help) {
  Flag flag = value_flag(name, target, "NAME", help, [=](const std::string& text) {
    if constexpr (std::is_enum_v<ValueOf<Target>>) {
      return static_cast<ValueOf<Target>>(read_choice(name, text, choices));
    } else {
      return choices[read_choice(name, text, choices)];
    }
  });
  flag.choices = choices;
  return flag;
}

// The target is in seconds.
Flag duration_flag(auto& target, double min_seconds, const std::string& help) {
  return value_flag("duration", target, "TIME", help, [=](const std::string& text) {
    return read_duration("duration", text, min_seconds);
  });
}

Flag boolean_flag(const std::string& name, bool& target, const std::string& help);

// An empty value is refused, so a target that starts empty tells whether the flag was given.
Flag text_flag(const std::string& name, std::string& target, const std::string& placeholder,
               const std::string& help);

struct NamedPath {
  std::string name;  // what a message calls it, such as "--json"
  std::string path;  // empty if it was not given
};

// The placeholder is FILE, FOLDER or PATH. A path of "-" is refused: it often means a stream.
Flag path_flag(const std::string& name, NamedPath& target, const std::string& placeholder,
               const std::string& help);

// The flag names a file to write, or "-" for standard output.
Flag output_flag(const std::string& name, NamedPath& target, const std::string& help);

// Makes a path_flag one whose file is written.
Flag written(Flag flag);

// Only --helpfull lists the flag.
Flag rare(Flag flag);

// `--flag=` is accepted, and counts as not giving the flag.
Flag may_be_empty(Flag flag);

// A shell offers these words as the flag's value.
Flag offering(const Words& values, Flag flag);

}  // namespace cnnbench::cli
