#include "report/findings.h"

#include <algorithm>

#include "record/record_json.h"
#include "report/table_formats.h"
#include "text/json_text.h"
#include "text/words.h"

namespace cnnbench::report {
namespace {

constexpr size_t kDetailIndent = 24;

std::vector<std::string> names_with(const Findings& findings, Outcome outcome) {
  std::vector<std::string> names;
  for (const Finding& check : findings.checks) {
    if (check.outcome == outcome) {
      names.push_back(check.name);
    }
  }
  return names;
}

std::string painted(const std::string& text, Outcome outcome, Colour colour) {
  constexpr std::array kCodes = {"32", "33", "1;31", "2"};
  return colour == Colour::kOff
             ? text
             : fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<size_t>(outcome)), text);
}

std::string finding_row(Outcome outcome, const std::string& name, const std::string& detail,
                        Colour colour) {
  const std::string word = outcome == Outcome::kFail ? "FAIL" : to_string(outcome);
  const std::string start = fmt::format("{}  {:<{}} ", word, name, kDetailIndent - 7);
  return painted(word, outcome, colour) + wrapped(start, detail).substr(word.size());
}

std::string pass_reason(const Findings& findings) {
  const std::vector<std::string> warned = names_with(findings, Outcome::kWarn);
  const std::vector<std::string> skipped = names_with(findings, Outcome::kSkip);
  const std::string place = findings.devices.empty()
                                ? findings.device.value_or(record::Device{}).name
                                : fmt::format("{} GPUs at once", findings.devices.size());
  return fmt::format("{}{} checks passed{}{}{}", findings.device ? "on " + place + ", " : "",
                     names_with(findings, Outcome::kPass).size(),
                     skipped.empty() ? "" : fmt::format(", {} skipped", skipped.size()),
                     warned.empty() ? "" : "; read the warnings of " + join(warned, ", "),
                     skipped.empty() ? "" : "; not checked: " + join(skipped, ", "));
}

std::string verdict_reason(const Findings& findings) {
  const Finding* decisive = findings.decisive();
  if (decisive != nullptr && decisive->fails()) {
    return fmt::format("{}{}: {}", decisive->name,
                       decisive->outcome == Outcome::kWarn ? " warned" : "", decisive->detail);
  }
  if (findings.interrupt_signal != 0) {
    return "interrupted";
  }
  return decisive != nullptr ? fmt::format("{} did not run: {}", decisive->name, decisive->detail)
                             : pass_reason(findings);
}

// JUnit readers treat a skip as harmless, so a skip that prevents a pass is written as an error.
std::string junit_element(const Finding& check) {
  if (check.outcome == Outcome::kSkip) {
    return check.exit_status == Status::kSuccess ? "skipped" : "error";
  }
  return check.fails() ? "failure" : "";
}

Json findings_json(const Findings& findings) {
  Json checks = Json::array();
  for (const Finding& check : findings.checks) {
    Json entry = {
        {"name", check.name}, {"status", to_string(check.outcome)}, {"detail", check.detail}};
    for (const auto& [key, value] : check.figures) {
      entry["figures"][key] = value;
    }
    for (const auto& [key, text] : check.facts) {
      entry["facts"][key] = text;
    }
    checks.push_back(entry);
  }
  Json json = {{"verdict", findings.verdict()},
               {"exit_status", findings.exit_status()},
               {"summary", verdict_line(findings)},
               {"device", findings.device ? record::as_json(*findings.device) : Json()},
               {"checks", checks}};
  for (const Findings& device : findings.devices) {
    json["devices"].push_back(findings_json(device));
  }
  return json;
}

}  // namespace

const char* to_string(Outcome outcome) {
  constexpr std::array kNames = {"pass", "warn", "fail", "skip"};
  return kNames[static_cast<int>(outcome)];
}

const Finding* Findings::decisive() const {
  auto found = std::ranges::find(checks, Outcome::kFail, &Finding::outcome);
  if (found == checks.end()) {
    found = std::ranges::find_if(checks, &Finding::fails);
  }
  if (found == checks.end()) {
    found = std::ranges::find_if(
        checks, [](const Finding& check) { return check.exit_status != Status::kSuccess; });
  }
  return found == checks.end() ? nullptr : &*found;
}

std::string Findings::verdict() const {
  const Finding* check = decisive();
  if (check != nullptr && check->fails()) {
    return "fail";
  }
  return exit_status() == 0 ? "pass" : "incomplete";
}

int Findings::exit_status() const {
  if (interrupt_signal != 0) {
    return 128 + interrupt_signal;
  }
  const Finding* check = decisive();
  return check == nullptr ? 0 : static_cast<int>(check->exit_status);
}

std::string finding_rows(const std::vector<Finding>& checks, Colour colour) {
  std::string text;
  for (auto check = checks.begin(); check != checks.end();) {
    // Adjacent checks that were skipped for the same reason share a row.
    std::vector<std::string> names;
    const Finding& first = *check;
    do {
      names.push_back(check++->name);
    } while (check != checks.end() && first.outcome == Outcome::kSkip &&
             check->outcome == Outcome::kSkip && check->detail == first.detail);
    text += names.size() == 1 ? finding_row(first.outcome, first.name, first.detail, colour)
                              : finding_row(first.outcome, fmt::format("{} checks", names.size()),
                                            first.detail + ": " + join(names, ", "), colour);
  }
  return text;
}

std::string verdict_line(const Findings& findings, Colour colour) {
  const std::string verdict = findings.verdict();
  const std::string word = verdict == "pass" ? painted("PASS", Outcome::kPass, colour)
                                             : painted(verdict == "fail" ? "FAIL" : "INCOMPLETE",
                                                       Outcome::kFail, colour);
  return fmt::format("{}: {}{}", word, printable(verdict_reason(findings)),
                     findings.is_quick ? " (quick check)" : "");
}

std::string findings_json_text(const Findings& findings) {
  Json json = {{"format", record::kFormat},
               {"environment", record::as_json(findings.environment)},
               {"quick", findings.is_quick}};
  json.update(findings_json(findings));
  return json_text(json);
}

std::string findings_junit_text(const Findings& findings) {
  std::vector<Finding> checks = findings.checks;
  if (findings.interrupt_signal != 0 && findings.decisive() == nullptr) {
    checks.push_back({"finished", Outcome::kSkip, "interrupted", Status::kFailed});
  }
  std::string cases;
  for (const Finding& check : checks) {
    const std::string element = junit_element(check);
    const std::string detail = xml_escaped(check.detail);
    cases += fmt::format(
        "    <testcase classname=\"cnnbench.{}\" name=\"{}\">{}<system-out>{}: {}</system-out>"
        "</testcase>\n",
        findings.command, xml_escaped(check.name),
        element.empty() ? "" : fmt::format("<{} message=\"{}\"/>", element, detail),
        to_string(check.outcome), detail);
  }
  const auto count = [&](const char* element) {
    return std::ranges::count(checks, element, junit_element);
  };
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"cnnbench {}\" "
      "tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n{}  </testsuite>\n"
      "</testsuites>\n",
      findings.command, checks.size(), count("failure"), count("error"), count("skipped"), cases);
}

}  // namespace cnnbench::report
