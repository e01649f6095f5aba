#pragma once

#include <optional>
#include <string>
#include <vector>

// What the program was started with. All texts are UTF-8.
namespace cnnbench::os {

// Returns the program's arguments, without its own name. Call it first in `main`.
std::vector<std::string> program_arguments(int argc, char** argv);

// Returns nothing if the variable is not set.
std::optional<std::string> find_environment(const char* name);

// Returns the environment variable, or an empty string if it is not set.
inline std::string environment(const char* name) {
  return find_environment(name).value_or("");
}

// Sets a variable for the libraries that read it, unless the user has set it.
void default_environment(const char* name, const char* value);

}  // namespace cnnbench::os
