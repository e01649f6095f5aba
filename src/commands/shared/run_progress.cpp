#include "commands/shared/run_progress.h"

#include <fmt/core.h>

#include <array>

#include "text/words.h"

namespace cnnbench::commands {

// The line names the step that is under way.
void show_advance(os::ProgressLine& line, const Advance& advance, const std::string& start,
                  double later_seconds) {
  constexpr std::array kStageTexts = {"Warming up, step", "Timing, step", "Timing the layers, pass",
                                      "Evaluating, batch"};
  const auto& [stage, done, total, seconds_left] = advance;
  if (total > 0 && done == total) {
    line.show(start + "Finishing", later_seconds);
  } else if (done == 0 || line.is_due()) {
    line.show(fmt::format("{}{} {}{}", start, kStageTexts.at(static_cast<size_t>(stage)),
                          with_commas(done + 1), total > 0 ? " of " + with_commas(total) : ""),
              seconds_left.value_or(0) + later_seconds);
  }
}

}  // namespace cnnbench::commands
