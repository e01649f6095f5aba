#include "os/terminal.h"

#include <io.h>

#include <cerrno>

#include "os/windows/win32.h"

namespace cnnbench::os {
namespace {

HANDLE handle_of(std::FILE* stream) {
  return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream)));
}

// Windows ends the process as soon as the handler of a closing console returns, and otherwise after
// five seconds. The main thread uses that time to write its results.
BOOL WINAPI note_console_event(DWORD event) {
  const bool is_key = event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
  note_interrupt(is_key ? kInterruptSignal : kTerminationSignal);
  if (!is_key) {
    Sleep(INFINITE);
  }
  return TRUE;
}

// The console gives Ctrl-C to a child too, so the parent's word never counts as a second one.
void CALLBACK note_passed_on(void* /*context*/, BOOLEAN /*timed_out*/) {
  if (interrupt_signal() == 0) {
    note_interrupt(kInterruptSignal);
  }
}

}  // namespace

// Windows has no signal for it.
void survive_closed_pipes() {}

void catch_interrupts() {
  static const bool kIsDone = [] {
    if (HANDLE event =
            OpenEventW(SYNCHRONIZE, FALSE, interrupt_event_name(GetCurrentProcessId()).c_str())) {
      HANDLE wait = nullptr;
      RegisterWaitForSingleObject(&wait, event, note_passed_on, nullptr, INFINITE,
                                  WT_EXECUTEONLYONCE);
    }
    return SetConsoleCtrlHandler(note_console_event, TRUE) != 0;
  }();
  static_cast<void>(kIsDone);
}

// ExitProcess would first run the exit code of every DLL, which can wait for a GPU that hangs.
void exit_at_once(int status) {
  TerminateProcess(GetCurrentProcess(), status);
  std::abort();
}

// _isatty would also accept NUL.
bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(stream), &mode) != 0;
}

int terminal_columns() {
  CONSOLE_SCREEN_BUFFER_INFO console{};
  return GetConsoleScreenBufferInfo(handle_of(stderr), &console) != 0 ? console.dwSize.X : 0;
}

bool enable_escape_sequences(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(stream), &mode) != 0 &&
         SetConsoleMode(handle_of(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

// A console takes UTF-16, whatever its code page. A file or a pipe gets UTF-8. The line ends are
// made here, because the C library would turn a CSV file's own CRLF into CR CR LF.
bool write_text(std::FILE* stream, std::string_view text) {
  std::string lines;
  for (const char letter : text) {
    lines += letter == '\n' && !lines.ends_with('\r') ? "\r" : "";
    lines += letter;
  }
  std::fflush(stream);
  DWORD written = 0;
  if (!is_terminal(stream)) {
    const bool is_written =
        WriteFile(handle_of(stream), lines.data(), lines.size(), &written, nullptr) != 0;
    errno = GetLastError() == ERROR_DISK_FULL ? ENOSPC : EPIPE;
    return is_written && written == lines.size();
  }
  const std::wstring wide = widen(lines);
  errno = EIO;
  return WriteConsoleW(handle_of(stream), wide.data(), wide.size(), &written, nullptr) != 0;
}

}  // namespace cnnbench::os
