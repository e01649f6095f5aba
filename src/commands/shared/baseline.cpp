#include "commands/shared/baseline.h"

#include <algorithm>

#include "commands/shared/failure_output.h"
#include "commands/shared/file_rule.h"
#include "report/comparison_text.h"
#include "text/words.h"

namespace cnnbench::commands {
namespace {

// Reads a percentage, and returns it as a fraction.
double read_threshold(const std::string& typed) {
  const bool has_sign = typed.ends_with('%');
  const std::string text = typed.substr(0, typed.size() - (has_sign ? 1 : 0));
  const double percent = cli::read_number("threshold", text, 0, 99);
  if (!has_sign && percent > 0 && percent < 1) {
    refuse("--threshold={0} could mean {1:g}% or {0}%: write one of those", text, 100 * percent);
  }
  return percent / 100;
}

report::CiSummary unfinished_summary() {
  return {.command = "baseline",
          .verdict = "failed",
          .cases = {{.name = "finished",
                     .verdict = analysis::Verdict::kFailed,
                     .details = {"The run has not finished, so nothing was compared."}}}};
}

}  // namespace

record::RunFiles read_runs(const std::vector<record::RunFile>& found, const std::string& source,
                           record::Summaries summaries, Status if_all_unreadable) {
  record::RunFiles files = record::read_run_files(found, source, summaries, if_all_unreadable);
  for (const Words* messages : {&files.unreadable, &files.without_runs}) {
    for (const std::string& message : *messages) {
      print_message("left out " + printable(message));
    }
  }
  for (const record::RunFile& file : files.read) {
    require_kept(file.path, file.identity, "the runs that are being read");
  }
  return files;
}

Flags verdict_flags(VerdictOptions& options) {
  const auto store = [&options](const auto& text) { options.threshold = read_threshold(text); };
  return {{"threshold", "X%", "the smallest change of speed that matters; default 5%",
           &options.threshold, store},
          boolean_flag("strict", options.strict,
                       "exit 1 whenever undecided, or a file of the base is unreadable")};
}

Flags ci_flags(CiOutputs& outputs) {
  return {output_flag("junit", outputs.junit, "write the verdicts as JUnit XML"),
          output_flag("markdown", outputs.markdown, "write a summary as Markdown")};
}

void write_ci_outputs(const CiOutputs& outputs, const report::CiSummary& summary, bool strict) {
  write_output(outputs.junit, report::ci_junit_text(summary, strict));
  write_output(outputs.markdown, report::ci_markdown(summary));
}

std::FILE* stream_beside(const NamedPaths& outputs) {
  return std::ranges::count(outputs, "-", &NamedPath::path) > 0 ? stderr : stdout;
}

Flags baseline_flags(BaselineOptions& options) {
  const Flags flags = {path_flag("baseline", options.baseline, "PATH",
                                 "compare with this record, folder or log; slower exits 1"),
                       number_flag("max_runs", options.max_runs, 1, 100,
                                   "runs in all while that is undecided; default 5")};
  return group("Baseline", listed_in(options.given, flags + verdict_flags(options.verdict)));
}

// A run prints its steps on standard output, so these flags take only files.
Flags baseline_ci_flags(BaselineOptions& options) {
  const Flags flags = {
      written(path_flag("junit", options.ci.junit, "FILE", "write that verdict as JUnit XML")),
      written(path_flag("markdown", options.ci.markdown, "FILE", "write it as Markdown"))};
  return group("Baseline", listed_in(options.given, flags));
}

Baseline::Baseline(const BaselineOptions& options) : options_(options) {
  if (options.given.empty()) {
    return;
  }
  if (options.baseline.path.empty()) {
    refuse("{} needs --baseline", split(options.given[0], '=')[0]);
  }
  record::RunFiles files =
      read_runs(record::find_run_files({options.baseline.path}), options.baseline.path);
  if (options.verdict.strict && !files.unreadable.empty()) {
    fail(Status::kFailed, "--strict, and a file of the baseline is unreadable");
  }
  base_ = analysis::group_runs(std::move(files.runs));
  unreadable_ = std::move(files.unreadable);
  mark_unfinished();
  write_ci_outputs(options.ci, unfinished_summary(), options.verdict.strict);
}

bool Baseline::has_layers() const {
  return std::ranges::any_of(
      base_, [](const analysis::Series& series) { return !series.example().layers.empty(); });
}

void Baseline::require_comparable(const record::Record& run) const {
  if (!base_.empty()) {
    analysis::counterpart(base_, run);
  }
}

bool Baseline::needs_another_run(const std::vector<record::Record>& runs) const {
  return !base_.empty() && runs.back().complete && runs.size() < options_.max_runs &&
         analysis::compare_with_baseline(base_, runs, options_.verdict.threshold)
             .needs_another_run();
}

int Baseline::judge(const std::vector<record::Record>& runs, const Output& output) const {
  if (base_.empty()) {
    return 0;
  }
  const analysis::Comparison comparison =
      analysis::compare_with_baseline(base_, runs, options_.verdict.threshold);
  output.print("\n" + report::comparison_text(comparison));
  report::CiSummary summary = report::comparison_summary(comparison, "baseline");
  report::add_unreadable(summary, unreadable_, analysis::Verdict::kUndecided);
  write_ci_outputs(options_.ci, summary, options_.verdict.strict);
  return static_cast<int>(comparison.exit_status(options_.verdict.strict));
}

}  // namespace cnnbench::commands
