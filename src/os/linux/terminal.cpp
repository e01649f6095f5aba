#include "os/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>

#include "os/environment.h"

namespace cnnbench::os {

static_assert(kInterruptSignal == SIGINT && kTerminationSignal == SIGTERM);
static_assert(kHangUpSignal == SIGHUP && kClosedPipeSignal == SIGPIPE);

void survive_closed_pipes() {
  std::signal(SIGPIPE, SIG_IGN);
}

void catch_interrupts() {
  struct sigaction action = {};
  action.sa_handler = note_interrupt;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  // Under nohup, a hang-up stays ignored.
  if (struct sigaction old = {};
      sigaction(SIGHUP, nullptr, &old) == 0 && old.sa_handler != SIG_IGN) {
    sigaction(SIGHUP, &action, nullptr);
  }
}

void exit_at_once(int status) {
  _exit(status);
}

bool is_terminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0;
}

int terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

bool enable_escape_sequences(std::FILE* stream) {
  return is_terminal(stream) && environment("TERM") != "dumb";
}

bool write_text(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

}  // namespace cnnbench::os
