#include "os/linux/system_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "os/environment.h"
#include "os/files.h"

namespace cnnbench::os {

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

std::vector<std::string> folder_names(const std::string& path) {
  return names_in(system_path(path));
}

}  // namespace cnnbench::os
