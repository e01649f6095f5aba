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
  // Set for a failure, and for a warning or a skipped check that prevents a pass.
  Status exit_status = Status::kSuccess;
  std::vector<std::pair<std::string, double>> figures{};
  record::NamedValues facts{};  // what a reader of the verdict needs besides numbers

  // Whether it failed, or warned under --fail_on_warning.
  bool fails() const {
    return outcome == Outcome::kFail ||
           (outcome == Outcome::kWarn && exit_status != Status::kSuccess);
  }
};

struct Findings {
  std::string command;
  std::vector<Finding> checks{};
  std::optional<record::Device> device{};
  int interrupt_signal = 0;
  std::vector<Findings> devices{};  // each GPU's own findings, if several were validated
  record::Environment environment{};
  bool is_quick = false;

  // Returns the first failure, or else the first warning or skip that prevents a pass, or null.
  const Finding* decisive() const;
  // Returns "pass", "fail" or "incomplete".
  std::string verdict() const;
  int exit_status() const;
};

enum class Colour { kOff, kOn };

// These return printable text, but for the escape sequences of the colours.
std::string finding_rows(const std::vector<Finding>& checks, Colour colour);
std::string verdict_line(const Findings& findings, Colour colour = Colour::kOff);

std::string findings_json_text(const Findings& findings);
std::string findings_junit_text(const Findings& findings);

// Returns gauges in Prometheus' text format, for node_exporter's textfile collector.
std::string findings_prometheus_text(const Findings& findings, int64_t unix_seconds);

}  // namespace cnnbench::report
