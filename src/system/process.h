#pragma once

#include <functional>
#include <string>
#include <vector>

namespace cnnbench::system {

struct ProcessResult {
  int exit_status = 0;   // 128 + the signal, where one ended it
  std::string signal{};  // that signal's description
  std::string output{};
  std::string errors{};
};

// Runs this program again and waits for it, calling `waiting` at least ten times a second. A noted
// interrupt is passed on, and the child never outlives this process.
ProcessResult run_own_program(const std::vector<std::string>& arguments,
                              const std::function<void()>& waiting);

}  // namespace cnnbench::system
