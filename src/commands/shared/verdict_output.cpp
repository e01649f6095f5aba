#include "commands/shared/verdict_output.h"

#include <ctime>

#include "commands/shared/job.h"
#include "os/environment.h"
#include "os/terminal.h"
#include "record/environment.h"

namespace cnnbench::commands {

Flags verdict_output_flags(VerdictOutputOptions& options) {
  return group("Output",
               {json_flag(options.json),
                written(path_flag("junit", options.junit, "FILE", "write the checks as JUnit XML")),
                written(path_flag("prometheus", options.prometheus, "FILE",
                                  "write metrics for node_exporter's textfile collector")),
                label_flag(options.label),
                boolean_flag("quiet", options.quiet, "print the last line alone")});
}

VerdictOutput::VerdictOutput(const VerdictOutputOptions& options)
    : options_(options),
      colour_(os::environment("NO_COLOR").empty() && os::enable_escape_sequences(stream_)
                  ? report::Colour::kOn
                  : report::Colour::kOff) {
  require_writable(options.json);
  require_writable(options.junit);
  require_writable(options.prometheus);
}

bool VerdictOutput::is_live() const {
  return !options_.quiet && os::is_terminal(stream_);
}

void VerdictOutput::say(const std::string& text) const {
  if (!options_.quiet) {
    print_to(stream_, text);
  }
}

void VerdictOutput::show(std::vector<report::Finding> checks) {
  std::erase_if(checks, [&](const report::Finding& check) {
    const auto [shown, is_new] = shown_.emplace(check.name, check.outcome);
    return !is_new && std::exchange(shown->second, check.outcome) == check.outcome;
  });
  if (!options_.quiet) {
    print_unchanged(stream_, finding_rows(checks, colour_));
  }
}

int VerdictOutput::deliver(report::Findings findings) {
  findings.environment = record::this_environment(options_.label);
  // What was shown so far was of the first GPU alone.
  if (!findings.devices.empty() && !shown_.empty()) {
    say("\nAll GPUs\n\n");
    shown_.clear();
  }
  show(findings.checks);
  say("\n");
  print_unchanged(stream_, verdict_line(findings, colour_) + "\n");
  write_output(options_.json, findings_json_text(findings));
  write_output(options_.junit, findings_junit_text(findings));
  write_output(options_.prometheus, findings_prometheus_text(findings, std::time(nullptr)));
  return findings.exit_status();
}

}  // namespace cnnbench::commands
