#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Splits, joins and formats the words and numbers of messages and tables.
namespace cnnbench {

// Returns " Did you mean 'X'?" for the candidate nearest to `word`, or "" if none is near.
std::string suggestion(std::string_view word, const std::vector<std::string>& candidates);

std::string join(const std::vector<std::string>& words, std::string_view separator);
std::vector<std::string> split(std::string_view text, char separator);
// The text without the spaces at its two ends.
std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);

// Returns the number that `text` starts with.
std::optional<double> leading_number(const std::string& text);

// Escapes all that a terminal would obey or XML would refuse, as \x1b or \u009b: control
// characters (those of the writing direction too), the two noncharacters, and bytes that are not
// UTF-8. printable_lines keeps tabs and line ends.
std::string printable(std::string_view text);
std::string printable_lines(std::string_view text);

// Prepares a user's text for a one-line message: quotes it, cuts it short and escapes control
// characters.
std::string quote(std::string_view text);

// Formats 1234567 as "1,234,567".
std::string with_commas(int64_t count);

// Formats 1572864 as "1.5 MiB".
std::string binary_size(double bytes);

// Returns the 64-bit FNV-1a hash as 16 hexadecimal digits.
std::string hash_of(std::string_view text);

}  // namespace cnnbench
