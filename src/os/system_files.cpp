#include "os/system_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace cnnbench::os {

std::optional<std::string> find_environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? std::nullopt : std::optional(value);
}

std::string environment(const char* name) {
  return find_environment(name).value_or("");
}

void default_environment(const char* name, const char* value) {
  setenv(name, value, 0);
}

int try_to_open(const std::string& path) {
  const int file = open(system_path(path).c_str(), O_RDWR | O_CLOEXEC);
  return file >= 0 ? close(file) : errno;
}

std::string system_path(const std::string& path) {
  return environment("CNNBENCH_SYSTEM_ROOT") + path;
}

std::vector<std::string> read_lines(const std::string& path) {
  std::ifstream file(system_path(path));
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) {
    lines.push_back(line);
  }
  return lines;
}

std::string first_line(const std::string& path) {
  const std::vector<std::string> lines = read_lines(path);
  return lines.empty() ? "" : lines[0];
}

std::string field(const std::string& path, const std::string& key) {
  for (const std::string& line : read_lines(path)) {
    if (line.starts_with(key)) {
      return line.substr(std::min(line.find_first_not_of(" \t:", key.size()), line.size()));
    }
  }
  return "";
}

std::optional<double> leading_number(const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  return end == text.c_str() ? std::nullopt : std::optional(number);
}

std::vector<std::string> folder_names(const std::string& path) {
  std::vector<std::string> names;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(system_path(path), unreadable)) {
    names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace cnnbench::os
