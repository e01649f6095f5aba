#pragma once

#include <string>
#include <string_view>
#include <vector>

// Blogs and word processors turn "--" into a dash, curl quotes and put in no-break spaces. These
// functions undo that, and leave alone what may be part of a file's name.
namespace cnnbench::cli {

// The words that were meant. It splits at the spaces that a shell does not know, joins what a shell
// split inside curly quotes, drops those quotes, and gives each flag its hyphens back.
std::vector<std::string> words_as_meant(const std::vector<std::string>& words);

// The same for a line of a flag file, which no shell has seen. A comment has no words.
std::vector<std::string> words_of_line(std::string_view line);

// `text` with a hyphen for each dash and minus sign.
std::string with_hyphens(std::string_view text);

}  // namespace cnnbench::cli
