#include "cli/baseline.h"

#include <algorithm>
#include <filesystem>

#include "error/error.h"
#include "report/comparison_text.h"
#include "report/table_formats.h"
#include "system/terminal.h"
#include "text/words.h"

namespace cnnbench::cli {

record::RunFiles read_runs(const std::vector<std::string>& paths) {
  record::RunFiles files = record::read_run_files(paths);
  for (const std::string& message : files.unreadable) {
    fmt::print(stderr, "cnnbench: left out {}\n", report::printable(message));
  }
  return files;
}

void refuse_overwriting(const record::RunFiles& files, const Arguments& arguments,
                        const std::string& flag) {
  const std::string output = arguments.text(flag).value_or("");
  for (const std::string& path : files.paths) {
    if (std::error_code absent; std::filesystem::equivalent(path, output, absent)) {
      refuse("--{} would replace {}, which holds a run that is being read", flag, quote(path));
    }
  }
}

std::vector<Flag> verdict_flags() {
  return {text_flag("threshold", "X%", "the smallest change of speed that matters; default 5%"),
          boolean_flag("strict", "exit 1 also when undecided, or a file is unreadable")};
}

double read_threshold(const Arguments& arguments) {
  std::string text = arguments.text("threshold").value_or("5%");
  const bool has_sign = text.ends_with('%');
  text.resize(text.size() - (has_sign ? 1 : 0));
  Arguments checked;
  checked.set(number_flag("threshold", 0, 99, ""), text);
  const double percent = checked.number("threshold").value_or(0);
  if (!has_sign && percent > 0 && percent < 1) {
    refuse("--threshold={0} could mean {1:g}% or {0}%: write one of those", text, 100 * percent);
  }
  return percent / 100;
}

FlagGroup baseline_flags() {
  FlagGroup group{
      "Baseline",
      {text_flag("baseline", "PATH", "compare with this record, folder or log; slower exits 1"),
       integer_flag("max_runs", 1, 100, "runs in all while that is undecided; default 5")}};
  std::ranges::copy(verdict_flags(), std::back_inserter(group.flags));
  return group;
}

Baseline::Baseline(const Arguments& arguments)
    : threshold_(read_threshold(arguments)),
      strict_(arguments.is_on("strict")),
      most_runs_(arguments.integer("max_runs").value_or(record::kRunsForOwnSpread)) {
  const std::optional<std::string> path = arguments.text("baseline");
  if (!path) {
    for (const Flag& flag : baseline_flags().flags) {
      if (arguments.has(flag.name)) {
        refuse("--{} needs --baseline", flag.name);
      }
    }
    return;
  }
  record::RunFiles files = read_runs({*path});
  refuse_overwriting(files, arguments, "json");
  refuse_overwriting(files, arguments, "junit");
  if (strict_ && !files.unreadable.empty()) {
    fail(Status::kFailed, "--strict, and a file of the baseline is unreadable");
  }
  base_ = record::group_runs(std::move(files.runs));
}

bool Baseline::has_layers() const {
  return std::ranges::any_of(
      base_, [](const record::Series& series) { return !series.example().layers.empty(); });
}

void Baseline::require_comparable(const record::Record& run) const {
  if (base_.empty()) {
    return;
  }
  const record::Record& base = record::counterpart(base_, run).example();
  if (base.device.kind == "gpu" && run.device.kind != "gpu") {
    fail(Status::kFailed, "the baseline ran on a GPU, {}, and this run is on a CPU, {}",
         quote(record::device_label(base)), quote(record::device_label(run)));
  }
}

int Baseline::judge(const record::Record& run, const std::function<record::Record()>& run_again,
                    const Output& output) const {
  if (base_.empty()) {
    return 0;
  }
  const std::vector<record::Series> base = {record::counterpart(base_, run)};
  std::vector<record::Series> now = {{{run}, {}}};
  std::vector<record::Record>& runs = now[0].finished;
  record::Comparison comparison = record::compare(base, now, threshold_);
  output.print("\n");
  while (comparison.verdict() == record::Verdict::kUndecided && runs.size() < most_runs_) {
    output.print(fmt::format("Undecided, so run {} of at most {}: ", runs.size() + 1, most_runs_));
    runs.push_back(run_again());
    if (!runs.back().complete) {
      output.print("interrupted\n");
      return 128 + system::interrupt_signal();
    }
    output.print(fmt::format("{:.2f} images/sec\n", runs.back().images_per_sec));
    comparison = record::compare(base, now, threshold_);
  }
  output.print((runs.size() > 1 ? "\n" : "") + report::comparison_text(comparison));
  return comparison.passes(strict_) ? 0 : 1;
}

}  // namespace cnnbench::cli
