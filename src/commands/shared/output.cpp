#include "commands/shared/output.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "os/output_file.h"
#include "os/progress_line.h"
#include "os/terminal.h"
#include "text/words.h"

namespace cnnbench::commands {

Flag json_flag(NamedPath& target) {
  return output_flag("json", target, "write the result as JSON");
}

void require_writable(const NamedPath& output) {
  if (!output.path.empty() && output.path != "-") {
    os::require_writable(output.path);
  }
}

namespace {

std::string output_problem;

}  // namespace

void print_unchanged(std::FILE* stream, const std::string& text) {
  if (os::write_above_progress(stream, text)) {
    return;
  }
  // Nobody reads on, so the work stops, and its files are written.
  if (errno != EPIPE && errno != EIO) {
    output_problem = std::strerror(errno);
  }
  os::note_interrupt(errno == EIO ? os::kHangUpSignal : os::kClosedPipeSignal);
}

void print_to(std::FILE* stream, const std::string& text) {
  print_unchanged(stream, printable_lines(text));
}

void require_output_written() {
  if (!output_problem.empty()) {
    refuse("cannot write the output: {}", output_problem);
  }
}

void print_message(const std::string& message) {
  os::write_above_progress(stderr, printable_lines("cnnbench: " + message + "\n"));
}

void write_output(const NamedPath& output, const std::string& text) {
  if (output.path == "-") {
    // A program that reads a CSV table gets each name as it is.
    print_unchanged(stdout, os::is_terminal(stdout) ? printable_lines(text) : text);
  } else if (!output.path.empty()) {
    os::write_file(output.path, text);
  }
}

void Output::deliver(const report::Printout& printout) const {
  print(printout.text);
  write_json(json_text(printout.json));
}

}  // namespace cnnbench::commands
