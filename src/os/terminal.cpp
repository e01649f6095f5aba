#include "os/terminal.h"

#include <atomic>

#include "os/stopwatch.h"

namespace cnnbench::os {
namespace {

std::atomic<int> noted_signal = 0;
std::atomic<double> noted_seconds = 0;
const Stopwatch kSinceStart;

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

}  // namespace cnnbench::os
