#include <algorithm>

#include "commands/commands.h"
#include "commands/shared/baseline.h"
#include "record/without_paths.h"
#include "report/report.h"
#include "text/words.h"

namespace cnnbench::commands {
namespace {

struct ReportOptions {
  Words paths;
  NamedPath html;
  NamedPath markdown;
  NamedPath csv;
  NamedPath json;
  NamedPath machines_csv;
  NamedPath svg;
};

int run_report_command(const ReportOptions& options) {
  const auto& [paths, html, markdown, csv, json, machines_csv, svg] = options;
  if (paths.empty()) {
    refuse("report needs records, folders or logs, as in: cnnbench report runs --html=runs.html");
  }
  record::RunFiles files =
      read_runs(record::find_run_files(paths), join(paths, " "), record::Summaries::kRead);
  std::ranges::for_each(files.runs, record::remove_paths);
  for (record::MachineVerdict& verdict : files.verdicts) {
    verdict.judgement.cause = record::without_paths(verdict.judgement.cause);
  }
  std::ranges::transform(files.unreadable, files.unreadable.begin(), record::without_paths);
  const std::vector<analysis::Series> all = analysis::group_runs(files.runs);
  report::Report report{report::summarise(all),
                        {},
                        analysis::judge_fleet(files.runs, files.verdicts),
                        files.unreadable};
  report.standings = report::rank_cards(report.rows);

  std::string written;
  bool has_used_stdout = false;
  const auto write = [&](const NamedPath& output, const auto& render) {
    if (!output.path.empty()) {
      write_output(output, render(report));
      written += fmt::format("Wrote {}\n", output.path);
      has_used_stdout |= output.path == "-";
    }
  };
  // The chart comes first, because it may be refused.
  write(svg, report::chart_svg);
  write(csv, report::configurations_csv);
  write(machines_csv, report::machines_csv);
  write(html, report::page_text);
  write(json, report::report_json_text);
  write(markdown, report::report_markdown);
  if (!has_used_stdout) {
    print_to(stdout, report_text(report) + written);
  }
  return 0;
}

}  // namespace

Command report_command() {
  const auto options = std::make_shared<ReportOptions>();
  const Flags flags = {
      output_flag("html", options->html, "write an offline page with charts"),
      output_flag("markdown", options->markdown, "write the table as Markdown"),
      output_flag("csv", options->csv, "write it as CSV"),
      output_flag("machines_csv", options->machines_csv, "write the table of machines as CSV"),
      output_flag("svg", options->svg, "write one chart to post, which names no machine"),
      json_flag(options->json)};
  return {"report",
          "Turns records, folders or logs into a table or one self-contained page.",
          group("Output", flags),
          [options] { return run_report_command(*options); },
          "FILES...",
          &options->paths};
}

}  // namespace cnnbench::commands
