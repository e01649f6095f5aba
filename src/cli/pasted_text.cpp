#include "cli/pasted_text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <span>

namespace cnnbench::cli {
namespace {

using Marks = std::span<const std::string_view>;

constexpr auto kDashes = std::to_array<std::string_view>(
    {"-", "\u2010", "\u2011", "\u2012", "\u2013", "\u2014", "\u2015", "\u2212", "\uff0d"});
// A carriage return comes from a script that was saved on Windows.
constexpr auto kSpaces = std::to_array<std::string_view>(
    {" ", "\t", "\r", "\u00a0", "\u2002", "\u2003", "\u2009", "\u200b", "\u202f", "\u3000"});
constexpr auto kQuotes = std::to_array<std::string_view>(
    {"\"", "'", "\u2018", "\u2019", "\u201c", "\u201d", "\u201e", "\u2033"});
constexpr Marks kCurlyQuotes = Marks(kQuotes).subspan(2);

// Returns the length in bytes of the mark that `text` starts with, or zero.
size_t mark_at_start(std::string_view text, Marks marks) {
  const auto mark = std::ranges::find_if(marks, [&](auto m) { return text.starts_with(m); });
  return mark == marks.end() ? 0 : mark->size();
}

size_t mark_at_end(std::string_view text, Marks marks) {
  const auto mark = std::ranges::find_if(marks, [&](auto m) { return text.ends_with(m); });
  return mark == marks.end() ? 0 : mark->size();
}

std::string_view after_marks(std::string_view text, Marks marks) {
  while (const size_t bytes = mark_at_start(text, marks)) {
    text.remove_prefix(bytes);
  }
  return text;
}

std::string_view before_spaces(std::string_view text) {
  while (const size_t bytes = mark_at_end(text, kSpaces)) {
    text.remove_suffix(bytes);
  }
  return text;
}

bool starts_as_flag(std::string_view text) {
  const std::string_view name = after_marks(text, kDashes);
  return name.size() < text.size() && !name.empty() &&
         std::isalpha(static_cast<unsigned char>(name[0])) != 0;
}

// Returns where a word's value starts: after a flag's '=', or at 0 in a word that is not a flag.
size_t value_start(std::string_view word) {
  return starts_as_flag(word) ? std::min(word.find('='), word.size() - 1) + 1 : 0;
}

// A word ends at a space after a flag's name, or at a space before another flag. In the second case
// a plain ASCII space from a shell does not count, because the user must have quoted it.
size_t word_end(std::string_view text, bool typed_spaces_split) {
  bool in_name = starts_as_flag(text);
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = after_marks(text.substr(at), kSpaces);
    const size_t next = text.size() - rest.size();
    const bool may_split = typed_spaces_split || text.substr(at, next - at) != " ";
    if (next > at && (in_name || (may_split && starts_as_flag(rest)))) {
      return at;
    }
    in_name = in_name && text[at] != '=';
    at = std::max(next, at + 1);
  }
  return text.size();
}

std::string tidied(std::string_view word, Marks quotes) {
  const std::string_view head = word.substr(0, value_start(word));
  std::string_view value = word.substr(head.size());
  const size_t opening = mark_at_start(value, quotes);
  if (const size_t closing = mark_at_end(value.substr(opening), quotes); opening && closing) {
    value = value.substr(opening, value.size() - opening - closing);
    if (head.empty()) {
      return starts_as_flag(value) ? tidied(value, {}) : std::string(value);
    }
  }
  const std::string name = head.empty() ? "" : "--" + with_hyphens(after_marks(head, kDashes));
  return name + (with_hyphens(value) == "-" ? "-" : std::string(value));
}

void append_words(std::vector<std::string>& words, std::string_view text, bool from_shell) {
  for (text = after_marks(before_spaces(text), kSpaces); !text.empty();) {
    const size_t end = word_end(text, !from_shell);
    words.push_back(tidied(text.substr(0, end), from_shell ? kCurlyQuotes : kQuotes));
    text = after_marks(text.substr(end), kSpaces);
  }
}

bool leaves_quote_open(std::string_view word) {
  const std::string_view value = word.substr(value_start(word));
  const size_t opening = mark_at_start(value, kCurlyQuotes);
  return opening > 0 && mark_at_end(before_spaces(value.substr(opening)), kCurlyQuotes) == 0;
}

}  // namespace

std::vector<std::string> words_as_meant(const std::vector<std::string>& words) {
  std::vector<std::string> meant;
  for (size_t i = 0; i < words.size();) {
    std::string word = words[i++];
    while (leaves_quote_open(word) && i < words.size() && !starts_as_flag(words[i])) {
      word += " " + words[i++];
    }
    if (word.empty()) {
      meant.push_back(word);
    }
    append_words(meant, word, true);
  }
  return meant;
}

std::vector<std::string> words_of_line(std::string_view line) {
  line = after_marks(before_spaces(line), kSpaces);
  std::vector<std::string> words;
  if (!line.starts_with('#') && !line.starts_with("//")) {
    // These continue a line in a Unix shell, in PowerShell and in cmd.
    line.remove_suffix(line.ends_with(" \\") || line.ends_with(" `") || line.ends_with(" ^") ? 1
                                                                                             : 0);
    append_words(words, line, false);
  }
  return words;
}

std::string with_hyphens(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const size_t dash = mark_at_start(text, kDashes);
    plain += dash > 0 ? '-' : text[0];
    text.remove_prefix(std::max<size_t>(dash, 1));
  }
  return plain;
}

}  // namespace cnnbench::cli
