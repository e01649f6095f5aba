#pragma once

#include <string>

#include "system/stopwatch.h"

namespace cnnbench::system {

// From now on the first SIGINT or SIGTERM is only noted, and a later one ends the program.
void catch_interrupts();

// The signal that was noted, or zero.
int interrupt_signal();

// One line on standard error that is rewritten in place. It shows only on a terminal, and only
// once the work has taken long enough to wonder about.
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

}  // namespace cnnbench::system
