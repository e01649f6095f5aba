#pragma once

#include <optional>
#include <string>
#include <vector>

#include "error/error.h"
#include "record/record.h"

// The result of `doctor` or `validate`, from which the text, JSON, JUnit XML and exit status come.
namespace cnnbench::report {

enum class Outcome { kPass, kWarn, kFail, kSkip };

const char* to_string(Outcome outcome);

struct Finding {
  std::string name;
  Outcome outcome;
  std::string detail;
  // Set for a failure, and for a skipped check that is required for a pass.
  Status exit_status = Status::kSuccess;
  std::vector<std::pair<std::string, double>> figures{};
};

struct Findings {
  std::string command;
  std::vector<Finding> checks{};
  std::optional<record::Device> device{};
  int interrupt_signal = 0;
  std::vector<Findings> devices{};  // each GPU's own findings, if several were validated

  // Returns the first failure, or else the first required check that did not run, or else null.
  const Finding* decisive() const;
  // Returns "pass", "fail" or "incomplete".
  std::string verdict() const;
  int exit_status() const;
};

// Returns a row for each check, and a last line with the verdict and its reason.
std::string findings_text(const Findings& findings);
std::string findings_json_text(const Findings& findings);
std::string findings_junit_text(const Findings& findings);

}  // namespace cnnbench::report
