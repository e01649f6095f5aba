#pragma once

#include <cstdio>
#include <string_view>

namespace cnnbench::os {

// Writes UTF-8 text to standard output or standard error at once, with the system's line ends. It
// returns false and sets errno after a failure.
bool write_text(std::FILE* stream, std::string_view text);
bool is_terminal(std::FILE* stream);
// Returns the width of standard error's terminal, or zero if that is unknown.
int terminal_columns();

// Makes a terminal obey escape sequences, and returns whether it does.
bool enable_escape_sequences(std::FILE* stream);

// These are SIGINT and SIGTERM. On Windows they stand for Ctrl-C and for a console that closes.
constexpr int kInterruptSignal = 2;
constexpr int kTerminationSignal = 15;

// These are SIGHUP and SIGPIPE. They say that nobody reads the output, and may come many times.
constexpr int kHangUpSignal = 1;
constexpr int kClosedPipeSignal = 13;

// From now on a write to a closed pipe fails with EPIPE, and does not end the program.
void survive_closed_pipes();

// From now on an interrupt, a termination and a hang-up go to note_interrupt.
void catch_interrupts();
// The first signal is only noted, and a later interrupt or termination ends the program.
void note_interrupt(int signal);
// Returns the signal that was noted, or zero.
int interrupt_signal();

// Ends the process without running any destructor or exit handler.
[[noreturn]] void exit_at_once(int status);

}  // namespace cnnbench::os
