#pragma once

#include "harness/benchmark.h"
#include "os/progress_line.h"

namespace cnnbench::commands {

// Shows a run's stage, its step and its time left. `start` goes in front, and `later_seconds` are
// those of the work that follows the run.
void show_advance(os::ProgressLine& line, const Advance& advance, const std::string& start = "",
                  double later_seconds = 0);

}  // namespace cnnbench::commands
