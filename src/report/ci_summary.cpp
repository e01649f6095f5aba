#include "report/ci_summary.h"

#include <fmt/format.h>

#include "record/without_paths.h"
#include "report/findings.h"
#include "report/table_formats.h"
#include "text/words.h"

namespace cnnbench::report {
namespace {

Outcome outcome_of_case(const CiCase& one, bool strict) {
  using enum analysis::Verdict;
  if (one.looks_slower || one.verdict <= (strict ? kUndecided : kMissing)) {
    return Outcome::kFail;
  }
  if (one.verdict == kUnmatched) {
    return Outcome::kSkip;
  }
  return one.verdict == kUndecided ? Outcome::kWarn : Outcome::kPass;
}

}  // namespace

std::string ci_junit_text(const CiSummary& summary, bool strict) {
  Findings findings{summary.command};
  for (const CiCase& one : summary.cases) {
    std::vector<std::string> parts = {to_string(one.verdict), one.figures};
    parts.insert(parts.end(), one.details.begin(), one.details.end());
    std::erase(parts, "");
    findings.checks.push_back(
        {one.name, outcome_of_case(one, strict), record::without_paths(join(parts, "; "))});
  }
  return findings_junit_text(findings);
}

std::string ci_markdown(const CiSummary& summary) {
  std::string text = fmt::format("### cnnbench {}: {}\n", summary.command, summary.verdict);
  text += summary.table.rows.empty() ? "" : "\n" + markdown_text(summary.table);
  for (const CiCase& one : summary.cases) {
    if (!one.details.empty()) {
      text += fmt::format("\n#### {}: {}\n\n", markdown_escaped(one.name), to_string(one.verdict));
    }
    for (const std::string& detail : one.details) {
      text += "- " + markdown_escaped(record::without_paths(detail)) + "\n";
    }
  }
  return text;
}

std::string difference_text(const analysis::Difference& difference) {
  return fmt::format("{} ({} -> {})", difference.what, difference.base, difference.now);
}

void add_unreadable(CiSummary& summary, const std::vector<std::string>& messages,
                    analysis::Verdict verdict) {
  if (!messages.empty()) {
    CiCase& files = summary.cases.emplace_back(CiCase{"unreadable files", verdict});
    for (const std::string& message : messages) {
      files.details.push_back("Left out " + message);
    }
  }
}

}  // namespace cnnbench::report
