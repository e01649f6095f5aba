#include "os/terminal.h"

#include <fmt/core.h>

#include <atomic>
#include <utility>

#include "text/words.h"

namespace cnnbench::os {
namespace {

std::atomic<int> noted_signal = 0;
std::atomic<double> noted_seconds = 0;
const Stopwatch kSinceStart;

// The line is covered with spaces, because a Windows console shows escape sequences as they are.
std::string blank_line(size_t width) {
  return "\r" + std::string(width, ' ') + "\r";
}

}  // namespace

// `timeout` and job control can deliver one interrupt twice, so a repeat counts only after a pause.
void note_interrupt(int signal) {
  if (noted_signal == 0) {
    noted_seconds = kSinceStart.seconds();
    noted_signal = signal;
  } else if (signal != kHangUpSignal && signal != kClosedPipeSignal &&
             kSinceStart.seconds() > noted_seconds + 0.2) {
    exit_at_once(128 + signal);
  }
}

int interrupt_signal() {
  return noted_signal;
}

void ProgressLine::show(const std::string& activity) {
  constexpr size_t kMaxColumns = 79;
  const double seconds = stopwatch_.seconds();
  if (seconds < next_update_seconds_ || !is_terminal(stderr)) {
    return;
  }
  const std::string line = fmt::format("[{:.0f} s] {:.68}", seconds, printable(activity));
  write_text(stderr,
             blank_line(std::exchange(shown_bytes_, std::min(line.size(), kMaxColumns))) + line);
  next_update_seconds_ = seconds + 0.1;
}

void ProgressLine::clear() {
  if (shown_bytes_ > 0) {
    write_text(stderr, blank_line(std::exchange(shown_bytes_, 0)));
  }
}

}  // namespace cnnbench::os
