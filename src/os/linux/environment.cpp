#include "os/environment.h"

#include <cstdlib>

namespace cnnbench::os {

std::vector<std::string> program_arguments(int argc, char** argv) {
  return {argv + 1, argv + argc};
}

std::optional<std::string> find_environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? std::nullopt : std::optional(value);
}

void default_environment(const char* name, const char* value) {
  setenv(name, value, 0);
}

}  // namespace cnnbench::os
