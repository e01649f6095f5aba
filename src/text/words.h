#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench {

// " Did you mean 'X'?" for the candidate nearest to `word`, or nothing where none is near.
std::string suggestion(std::string_view word, const std::vector<std::string>& candidates);

std::string join(const std::vector<std::string>& words, std::string_view separator);
std::vector<std::string> split(std::string_view text, char separator);
std::string lower_case(std::string_view text);

// A user's text made fit for one line of a message: quoted, cut short, control characters escaped.
std::string quote(std::string_view text);

// 1234567 as "1,234,567".
std::string with_commas(int64_t count);

// 1572864 as "1.5 MiB".
std::string binary_size(double bytes);

}  // namespace cnnbench
