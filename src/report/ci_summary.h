#pragma once

#include <string>
#include <vector>

#include "analysis/causes.h"
#include "analysis/speed_ratio.h"
#include "text/table.h"

// What `compare`, --baseline and `trend` tell a CI job, as JUnit XML and as Markdown.
namespace cnnbench::report {

// A configuration, or the files that cannot be read.
struct CiCase {
  std::string name;
  analysis::Verdict verdict;
  bool looks_slower = false;
  std::string figures{};  // what its row in the table says
  std::vector<std::string> details{};
};

struct CiSummary {
  std::string command;
  std::string verdict;  // as in the last line of the command's text
  Table table{};
  std::vector<CiCase> cases{};
};

// A test fails if its case alone would make the exit status other than zero.
std::string ci_junit_text(const CiSummary& summary, bool strict);
std::string ci_markdown(const CiSummary& summary);

// Returns a text like "driver (550.54 -> 560.28)".
std::string difference_text(const analysis::Difference& difference);

// Adds a case for the files, if there are any.
void add_unreadable(CiSummary& summary, const std::vector<std::string>& messages,
                    analysis::Verdict verdict);

}  // namespace cnnbench::report
