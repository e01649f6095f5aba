#pragma once

#include <string>

#include "os/stopwatch.h"

namespace cnnbench::os {

// From now on the first SIGINT or SIGTERM is only noted, and a later one ends the program.
void catch_interrupts();

// Returns the signal that catch_interrupts noted, or zero.
int interrupt_signal();

// One line on standard error that is rewritten in place. It shows only on a terminal, and only
// after the first half second.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  void show(const std::string& activity);
  void clear();

 private:
  Stopwatch stopwatch_;
  double next_update_seconds_ = 0.5;
  bool visible_ = false;
};

}  // namespace cnnbench::os
