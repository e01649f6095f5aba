#include "record/without_paths.h"
#include <algorithm>

namespace cnnbench::record {
namespace {

constexpr std::string_view kSeparators = "/\\";

std::string_view last_name(std::string_view path) {
  path = path.substr(0, path.find_last_not_of(kSeparators) + 1);
  return path.substr(path.find_last_of(kSeparators) + 1);
}

// An apostrophe inside a name is followed by a letter, and the closing one is not.
size_t end_of_quote(std::string_view text) {
  size_t end = text.find('\'', 1);
  while (end < text.size() - 1 &&
         std::string_view(" ,.:;)\n").find(text[end + 1]) == std::string::npos) {
    end = text.find('\'', end + 1);
  }
  return std::min(end, text.size());
}

}  // namespace

std::string without_paths(const std::string& message) {
  std::string kept;
  for (std::string_view rest = message; !rest.empty();) {
    const bool is_quoted = rest[0] == '\'';
    const size_t end =
        is_quoted ? end_of_quote(rest) : std::min(rest.find_first_of(" (\n"), rest.size());
    const std::string_view word = rest.substr(is_quoted ? 1 : 0, end - (is_quoted ? 1 : 0));
    const bool is_path = is_quoted
                             ? !word.starts_with("image/")
                             : word.size() > 2 && (word[0] == '/' || word.substr(1, 2) == ":\\");
    kept.append(is_quoted ? "'" : "")
        .append(is_path ? last_name(word) : word)
        .append(rest.substr(end, 1));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return kept;
}

void remove_paths(Record& run) {
  if (std::string& folder = run.config.data_dir; !last_name(folder).empty()) {
    folder = std::string(last_name(folder));
  }
  for (std::vector<std::string>* messages : {&run.notes, &run.remarks}) {
    std::ranges::transform(*messages, messages->begin(), without_paths);
  }
  if (run.failure) {
    run.failure->message = without_paths(run.failure->message);
  }
}

}  // namespace cnnbench::record
