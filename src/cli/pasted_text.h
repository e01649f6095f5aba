#pragma once

#include <string>
#include <string_view>
#include <vector>

// Blogs and word processors turn "--" into a dash, curl quotes and put in no-break spaces. These
// functions undo that, and leave alone what may be part of a file's name.
namespace cnnbench::cli {

// Returns the words that the user meant. It splits at Unicode spaces, joins what a shell split
// inside curly quotes, drops those quotes, and turns a flag's dashes back into hyphens.
std::vector<std::string> words_as_meant(const std::vector<std::string>& words);

// Like words_as_meant, for one line of a flag file. A comment line has no words.
std::vector<std::string> words_of_line(std::string_view line);

// Returns `text` with a hyphen for each dash and minus sign.
std::string with_hyphens(std::string_view text);

}  // namespace cnnbench::cli
