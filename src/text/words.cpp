#include "text/words.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <locale>
#include <numeric>

namespace cnnbench {
namespace {

constexpr size_t kLongestWord = 200;

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

// These are Unicode's controls of the writing direction, and its two line ends.
bool reorders_text(char32_t letter) {
  return letter == 0x61c || letter == 0x200e || letter == 0x200f ||
         (letter >= 0x2028 && letter <= 0x202e) || (letter >= 0x2066 && letter <= 0x2069);
}

std::string escaped_controls(std::string_view text, bool keeps_lines) {
  static const auto& kUtf8 =
      std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  std::string escaped;
  while (!text.empty()) {
    const auto* first = reinterpret_cast<const char8_t*>(text.data());
    const char8_t* next = first;
    char32_t letter = 0;
    char32_t* written = nullptr;
    std::mbstate_t state{};
    kUtf8.in(state, first, first + text.size(), next, &letter, &letter + 1, written);
    const size_t bytes = std::max<size_t>(next - first, 1);
    const bool is_layout =
        keeps_lines && (letter == '\n' || letter == '\t' || text.starts_with("\r\n"));
    if ((letter < 0x20 && !is_layout) || letter == 0x7f) {
      escaped += fmt::format("\\x{:02x}", unsigned{*first});
    } else if ((letter >= 0x80 && letter < 0xa0) || (letter >= 0xd800 && letter < 0xe000) ||
               letter == 0xfffe || letter == 0xffff || reorders_text(letter)) {
      escaped += fmt::format("\\u{:04x}", static_cast<uint32_t>(letter));
    } else {
      escaped += text.substr(0, bytes);
    }
    text.remove_prefix(bytes);
  }
  return escaped;
}

}  // namespace

std::string suggestion(std::string_view word, const std::vector<std::string>& candidates) {
  const std::string typed = lower_case(word.substr(0, kLongestWord));
  size_t least = std::max<size_t>(2, typed.size() / 3) + 1;
  std::string nearest;
  for (const std::string& candidate : candidates) {
    size_t distance = edit_distance(typed, candidate);
    if (typed.size() >= 3 && candidate.starts_with(typed)) {
      distance = std::min<size_t>(distance, typed.size() >= 5 ? 1 : 2);
    }
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest.empty() ? "" : fmt::format(" Did you mean '{}'?", nearest);
}

std::string join(const std::vector<std::string>& words, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < words.size(); ++i) {
    text += i == 0 ? "" : separator;
    text += words[i];
  }
  return text;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> words;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    words.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return words;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return lower;
}

std::optional<double> leading_number(const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  return end == text.c_str() ? std::nullopt : std::optional(number);
}

std::string printable(std::string_view text) {
  return escaped_controls(text, false);
}

std::string printable_lines(std::string_view text) {
  return escaped_controls(text, true);
}

std::string quote(std::string_view text) {
  return "'" + printable(text.substr(0, kLongestWord)) +
         (text.size() > kLongestWord ? "...'" : "'");
}

std::string with_commas(int64_t count) {
  std::string digits = std::to_string(count);
  const int sign = count < 0 ? 1 : 0;
  for (int at = static_cast<int>(digits.size()) - 3; at > sign; at -= 3) {
    digits.insert(at, ",");
  }
  return digits;
}

std::string binary_size(double bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) {
    bytes /= 1024;
  }
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : (unit >= 3 ? 2 : 1), kUnits[unit]);
}

std::string hash_of(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char letter : text) {
    hash = (hash ^ letter) * 0x100000001B3;
  }
  return fmt::format("{:016x}", hash);
}

}  // namespace cnnbench
