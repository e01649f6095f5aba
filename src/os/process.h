#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace cnnbench::os {

unsigned process_id();

// Gives the CPU up for about a tenth of a millisecond.
void pause_briefly();

struct ProcessResult {
  int exit_status = 0;   // 128 + the signal, if a signal ended the process
  std::string signal{};  // that signal's description
  std::string output{};
  std::string errors{};
};

// Runs this program again and waits for it, calling `waiting` at least ten times a second. A noted
// interrupt is passed on, and the child never outlives this process.
ProcessResult run_own_program(const std::vector<std::string>& arguments,
                              const std::function<void()>& waiting);

// A child process that runs this program with the same output streams, extra NAME=VALUE settings in
// its environment, and one extra open descriptor. It outlives neither this object nor this process.
class OwnProgram {
 public:
  OwnProgram(const std::vector<std::string>& arguments, const std::vector<std::string>& environment,
             int descriptor);
  OwnProgram(const OwnProgram&) = delete;
  OwnProgram& operator=(const OwnProgram&) = delete;
  ~OwnProgram();

  // These do nothing once the child has been waited for.
  void interrupt(int signal) const;
  void kill() const;

  ProcessResult wait();

  struct Child;

 private:
  std::unique_ptr<Child> child_;
};

}  // namespace cnnbench::os
