#include <algorithm>

#include "commands/baseline.h"
#include "report/page.h"
#include "text/words.h"

namespace cnnbench::commands {
namespace {

struct ReportOptions {
  Words paths;
  NamedPath html;
  NamedPath markdown;
  NamedPath csv;
  NamedPath json;
};

bool names_run_file(const std::string& path) {
  return lower_case(path).ends_with(".json") || path.ends_with(".log");
}

int run_report_command(const ReportOptions& options) {
  const auto& [paths, html, markdown, csv, json] = options;
  require_table_paths({html, markdown, csv}, json, names_run_file);
  if (paths.empty()) {
    refuse("report needs records, folders or logs, as in: cnnbench report runs --html=runs.html");
  }
  const NamedPaths outputs = {csv, html, json, markdown};
  record::RunFiles files =
      read_runs(record::find_run_files(paths), join(paths, " "), record::Summaries::kRead);
  const std::vector<analysis::Series> all = analysis::group_runs(std::move(files.runs));
  const std::vector<report::Summary> rows = report::summarise(all);

  std::string written;
  const auto write = [&](const NamedPath& output, const auto& render) {
    if (!output.path.empty()) {
      write_output(output, render(rows));
      written += fmt::format("Wrote {}\n", output.path);
    }
  };
  write(csv, report::summary_csv);
  write(html, [&](const auto& summaries) { return page_text(summaries, files.unreadable); });
  write(json, report::summary_json_text);
  write(markdown, report::summary_markdown);
  if (std::ranges::count(outputs, "-", &NamedPath::path) == 0) {
    print_to(stdout, report::summary_table_text(rows) + written);
  }
  return 0;
}

}  // namespace

Command report_command() {
  const auto options = std::make_shared<ReportOptions>();
  const Flags flags = {output_flag("html", options->html, "write an offline page with charts"),
                       output_flag("markdown", options->markdown, "write the table as Markdown"),
                       output_flag("csv", options->csv, "write it as CSV"),
                       json_flag(options->json)};
  return {"report",
          "Turns records, folders or logs into a table or one self-contained page.",
          group("Output", flags),
          [options] { return run_report_command(*options); },
          "FILES...",
          &options->paths};
}

}  // namespace cnnbench::commands
