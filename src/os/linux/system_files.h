#pragma once

#include <string>
#include <vector>

// Reading /proc, /sys and /dev, where a missing file is an answer and not an error.
namespace cnnbench::os {

// Tries to open a device file for reading and writing. Returns zero, or the errno of the failure.
int try_to_open(const std::string& path);

// Returns the real location of a path in /proc, /sys or /dev. CNNBENCH_SYSTEM_ROOT moves them all
// under one folder, for a container with the host's files mounted elsewhere, and for tests.
std::string system_path(const std::string& path);

// The result is empty if the file cannot be read.
std::vector<std::string> read_lines(const std::string& path);
std::string first_line(const std::string& path);

// Returns what follows `key` and any colon or blanks on the first line that starts with it.
std::string field(const std::string& path, const std::string& key);

// The names in a folder, sorted.
std::vector<std::string> folder_names(const std::string& path);

}  // namespace cnnbench::os
