#pragma once

#include <map>

#include "commands/shared/output.h"
#include "report/findings.h"

// Prints and writes the findings of `doctor` and `validate`.
namespace cnnbench::commands {

struct VerdictOutputOptions {
  NamedPath json{};
  NamedPath junit{};
  NamedPath prometheus{};
  std::string label{};
  bool quiet = false;
};

Flags verdict_output_flags(VerdictOutputOptions& options);

class VerdictOutput {
 public:
  // Refuses paths that cannot be written.
  explicit VerdictOutput(const VerdictOutputOptions& options);

  bool is_quiet() const { return options_.quiet; }

  // Whether someone watches a terminal, who wants to see each check as it ends.
  bool is_live() const;

  // Prints the text, unless --quiet was given.
  void say(const std::string& text) const;

  // Prints those of the checks that it has not yet printed with the same outcome.
  void show(std::vector<report::Finding> checks);

  // Prints the rest and the verdict, writes the files, and returns the exit status.
  int deliver(report::Findings findings);

 private:
  const VerdictOutputOptions& options_;
  std::FILE* stream_ = text_stream(options_.json);
  report::Colour colour_;
  std::map<std::string, report::Outcome> shown_;
};

}  // namespace cnnbench::commands
