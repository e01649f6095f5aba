#pragma once

#include <cstdio>

#include "commands/shared/flags.h"
#include "report/printout.h"

// The files and streams that commands write to.
namespace cnnbench::commands {

using NamedPaths = std::vector<NamedPath>;

Flag json_flag(NamedPath& target);

// Refuses a file that cannot be written. It accepts "-" and a path that was not given.
void require_writable(const NamedPath& output);

// The text is flushed at once, so that a pipe sees each line as it is measured. Control
// characters are escaped. A closed pipe counts as an interrupt.
void print_to(std::FILE* stream, const std::string& text);

// This is print_to for a text that is printable already, and may have colours.
void print_unchanged(std::FILE* stream, const std::string& text);

// Refuses if a print has failed for another reason than that its reader left, such as a full disk.
void require_output_written();

// Prints a line on standard error, after the program's name. A failure to print it is ignored.
void print_message(const std::string& message);

// Writes to the file, or to standard output for "-". Does nothing if no path was given.
void write_output(const NamedPath& output, const std::string& text);

// With --json=- a command's text moves to standard error.
inline std::FILE* text_stream(const NamedPath& json) {
  return json.path == "-" ? stderr : stdout;
}

// Where a command's text and JSON go.
class Output {
 public:
  // Refuses a --json path that cannot be written. All ranks but the first are silent.
  explicit Output(NamedPath json, bool is_silent = false)
      : json_(std::move(json)), is_silent_(is_silent) {
    require_writable(json_);
  }

  void print(const std::string& text) const {
    if (!is_silent_) {
      print_to(text_stream(json_), text);
    }
  }

  void write_json(const std::string& json) const { write_output(json_, json); }

  void deliver(const report::Printout& printout) const;

 private:
  NamedPath json_;
  bool is_silent_;
};

}  // namespace cnnbench::commands
