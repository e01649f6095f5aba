#include "os/terminal.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

namespace cnnbench::os {
namespace {

constexpr const char* kClearLine = "\r\033[K";

std::atomic<int> noted_signal = 0;
std::atomic<double> noted_seconds = 0;
const Stopwatch kSinceStart;

// `timeout` and job control can deliver one interrupt twice, so a repeat counts only after a pause.
void note_signal(int signal) {
  if (noted_signal.exchange(signal) == 0) {
    noted_seconds = kSinceStart.seconds();
  } else if (kSinceStart.seconds() > noted_seconds + 0.2) {
    _exit(128 + signal);
  }
}

}  // namespace

void catch_interrupts() {
  struct sigaction action = {};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

int interrupt_signal() {
  return noted_signal;
}

void ProgressLine::show(const std::string& activity) {
  const double seconds = stopwatch_.seconds();
  if (seconds < next_update_seconds_ || isatty(STDERR_FILENO) == 0) {
    return;
  }
  fmt::print(stderr, "{}[{:.0f} s] {:.68}", kClearLine, seconds, activity);
  next_update_seconds_ = seconds + 0.1;
  visible_ = true;
}

void ProgressLine::clear() {
  if (visible_) {
    std::fputs(kClearLine, stderr);
    visible_ = false;
  }
}

}  // namespace cnnbench::os
