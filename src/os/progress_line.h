#pragma once

#include <cstdio>
#include <future>
#include <optional>
#include <string>
#include <string_view>

#include "os/stopwatch.h"

namespace cnnbench::os {

// One line on standard error, such as "[12 s] Timing, step 3 of 100, about 4 min left". It shows
// only on a terminal, and only after the first half second. A thread rewrites it in place, so that
// its clocks move while the work is silent.
//
// These objects nest, and the innermost one that has an activity is shown.
class ProgressLine {
 public:
  explicit ProgressLine(const std::string& activity = "");
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // The time left counts down by itself, and is left out once it has run out.
  void show(const std::string& activity, std::optional<double> seconds_left = std::nullopt);
  void clear() { show(""); }

  // Whether a new text would be seen. A loop of short steps asks this before it formats one.
  bool is_due() const { return is_on_terminal_ && since_shown_.seconds() >= kUpdateSeconds; }

 private:
  static constexpr double kUpdateSeconds = 0.1;

  bool is_on_terminal_;
  size_t depth_ = 0;
  Stopwatch since_shown_;
  std::promise<void> stop_;
  std::future<void> painter_;  // only the outermost line has one
};

// This is write_text for a process that may be showing a progress line. The text goes above it.
bool write_above_progress(std::FILE* stream, std::string_view text);

// From now on this process shows no progress, because another one on the same terminal does.
void hide_progress();

// Returns a text like ", about 40 s left".
std::string time_left_text(double seconds);

}  // namespace cnnbench::os
