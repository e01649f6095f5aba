#pragma once

#include <optional>
#include <string>
#include <vector>

// Reading /proc, /sys and /dev, where a missing file is an answer and not an error.
namespace cnnbench::system {

// The environment variable, or empty.
std::string environment(const char* name);

// Where a path of the kernel's is found. CNNBENCH_SYSTEM_ROOT moves them all under one folder, for
// a container with the host's files mounted elsewhere, and for tests.
std::string system_path(const std::string& path);

// Empty where the file cannot be read.
std::vector<std::string> read_lines(const std::string& path);
std::string first_line(const std::string& path);

// What follows `key` and any colon or blanks on the first line that starts with it.
std::string field(const std::string& path, const std::string& key);

// The number that `text` starts with.
std::optional<double> leading_number(const std::string& text);

// The names in a folder, sorted.
std::vector<std::string> folder_names(const std::string& path);

}  // namespace cnnbench::system
