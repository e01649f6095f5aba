#include "cli/flags.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "cli/pasted_text.h"
#include "error/error.h"
#include "text/words.h"

namespace cnnbench::cli {
namespace {

// CLI11's own conversion is not used, because it reads 010 as octal and Abseil does not.
template <class Number>
std::optional<Number> parse_number(std::string_view typed) {
  const std::string text(trimmed(with_hyphens(typed)));
  const char* last = text.data() + text.size();
  Number number{};
  const auto [end, error] =
      std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), last, number);
  return error == std::errc() && end == last ? std::optional(number) : std::nullopt;
}

}  // namespace

std::string Flag::description() const {
  return choices.empty() ? help : join(choices, ", ") + "; " + help;
}

Flags operator+(Flags flags, const Flags& more) {
  flags.insert(flags.end(), more.begin(), more.end());
  return flags;
}

Flags group(const std::string& title, Flags flags) {
  for (Flag& flag : flags) {
    flag.group = title;
  }
  return flags;
}

Flag& bound_to(Flags& flags, const void* member) {
  return flags.at(std::ranges::find(flags, member, &Flag::target) - flags.begin());
}

Flags listed_in(Words& list, Flags flags) {
  for (Flag& flag : flags) {
    flag.given_lists.push_back(&list);
  }
  return flags;
}

std::optional<double> number_in(std::string_view text) {
  return parse_number<double>(text);
}

double read_number(const std::string& flag, const std::string& text, double min, double max) {
  const std::optional<double> number = number_in(text);
  if (!number || !(*number >= min && *number <= max)) {
    refuse("--{} must be a number from {:g} to {:g}, not {}", flag, min, max, quote(text));
  }
  return *number;
}

int64_t read_integer(const std::string& flag, const std::string& text, double min, double max) {
  const std::optional<int64_t> number = parse_number<int64_t>(text);
  if (!number || *number < min || *number > max) {
    refuse("--{} must be a whole number from {} to {}, not {}", flag, with_commas(min),
           with_commas(max), quote(text));
  }
  return *number;
}

size_t read_choice(const std::string& flag, const std::string& text, const Words& choices) {
  const std::string word = lower_case(text);
  const auto choice = std::ranges::find(choices, word);
  if (choice == choices.end()) {
    refuse("--{} must be one of {}, not {}.{}", flag, join(choices, ", "), quote(text),
           suggestion(word, choices));
  }
  return choice - choices.begin();
}

double read_duration(const std::string& flag, const std::string& text, double min_seconds) {
  constexpr double kMaxHours = 7 * 24;
  const size_t unit = std::string_view("smh").find(text.empty() ? ' ' : text.back());
  const bool has_unit = unit != std::string_view::npos;
  const std::optional<double> number = number_in(text.substr(0, text.size() - (has_unit ? 1 : 0)));
  if (!number) {
    refuse("--{} must be in seconds, minutes or hours, as in 90, 0.5s, 30m or 2h, not {}", flag,
           quote(text));
  }
  const double seconds = *number * (has_unit ? std::pow(60.0, unit) : 1);
  if (!(seconds >= min_seconds && seconds <= 3600 * kMaxHours)) {
    refuse("--{} must be from {:g}s to {:g}h, not {}", flag, min_seconds, kMaxHours, quote(text));
  }
  return seconds;
}

Words read_list(const std::string& flag, const std::string& text) {
  Words items = split(text, ',');
  std::ranges::transform(items, items.begin(), trimmed);
  if (!text.empty() && std::ranges::count(items, "") > 0) {
    refuse("--{} has an empty item: {}", flag, quote(text));
  }
  return items;
}

std::optional<bool> boolean_in(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "t" || word == "1") {
    return true;
  }
  return word == "false" || word == "f" || word == "0" ? std::optional(false) : std::nullopt;
}

Flag boolean_flag(const std::string& name, bool& target, const std::string& help) {
  Flag flag = value_flag(name, target, "", help, [name](const std::string& text) {
    if (const std::optional<bool> value = boolean_in(text)) {
      return *value;
    }
    refuse("--{} must be true or false, not {}", name, quote(text));
  });
  flag.syntax = Flag::Syntax::kBoolean;
  return flag;
}

Flag text_flag(const std::string& name, std::string& target, const std::string& placeholder,
               const std::string& help) {
  return value_flag(name, target, placeholder, help, std::identity());
}

Flag path_flag(const std::string& name, NamedPath& target, const std::string& placeholder,
               const std::string& help) {
  Flag flag{name, placeholder, help, &target};
  flag.store = [name, &target](const std::string& path) { target = {"--" + name, path}; };
  flag.check = [name, placeholder](const std::string& path) {
    if (path == "-") {
      refuse(
          "--{} needs a {}, and cannot use standard input or output. Write ./- for one named '-'",
          name, lower_case(placeholder));
    }
  };
  (placeholder == "FOLDER" ? flag.completes_folders : flag.completes_files) = true;
  return flag;
}

Flag output_flag(const std::string& name, NamedPath& target, const std::string& help) {
  Flag flag = path_flag(name, target, "FILE", help + "; - is standard output");
  flag.check = std::identity();
  return written(flag);
}

Flag written(Flag flag) {
  flag.written_files = [](const std::string& path) { return Words{path}; };
  return flag;
}

Flag rare(Flag flag) {
  flag.is_rare = true;
  return flag;
}

Flag may_be_empty(Flag flag) {
  flag.may_be_empty = true;
  return flag;
}

Flag offering(const Words& values, Flag flag) {
  flag.completions = [values] { return values; };
  return flag;
}

}  // namespace cnnbench::cli
