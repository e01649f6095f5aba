#include <algorithm>
#include <chrono>

#include "commands/commands.h"
#include "commands/shared/baseline.h"
#include "record/environment.h"
#include "record/without_paths.h"
#include "report/trend/trend_text.h"
#include "text/words.h"

namespace cnnbench::commands {
namespace {

struct TrendOptions {
  Words paths;
  VerdictOptions verdict;
  std::vector<analysis::Acceptance> accepted;
  NamedPath json;
  NamedPath csv;
  CiOutputs ci;
};

// Dates are compared as text, so only the form in which records have them will do.
bool is_day_or_date(const std::string& text) {
  std::string form = text;
  std::ranges::replace_if(
      form, [](char letter) { return letter >= '0' && letter <= '9'; }, '0');
  if (form != "0000-00-00" && form != "0000-00-00T00:00:00Z") {
    return false;
  }
  const auto number = [&](size_t start, size_t length) {
    return std::stoi(text.substr(start, length));
  };
  return (std::chrono::year(number(0, 4)) / number(5, 2) / number(8, 2)).ok() &&
         (!form.ends_with('Z') || record::unix_seconds(text));
}

std::vector<analysis::Acceptance> read_acceptances(const std::string& text) {
  std::vector<analysis::Acceptance> accepted;
  for (const std::string& item : cli::read_list("accept", text)) {
    const size_t at = item.rfind('@');
    const bool names_model = at != std::string::npos;
    accepted.push_back(
        {item.substr(0, names_model ? at : 0), item.substr(names_model ? at + 1 : 0)});
    if (at == 0 || !is_day_or_date(accepted.back().date)) {
      refuse("--accept takes dates like 2026-03-09, or like resnet50@2026-03-09, not {}",
             quote(item));
    }
  }
  return accepted;
}

int run_trend_command(const TrendOptions& options) {
  if (options.paths.empty()) {
    refuse("trend needs records or folders of them, as in: cnnbench trend nightly");
  }
  record::RunFiles files =
      read_runs(record::find_run_files(options.paths), join(options.paths, " "));
  std::ranges::for_each(files.runs, record::remove_paths);
  const auto [threshold, strict] = options.verdict;
  analysis::Trend trend = analysis::find_trend(std::move(files.runs), options.accepted, threshold);
  std::ranges::transform(files.unreadable, std::back_inserter(trend.unreadable),
                         record::without_paths);

  print_to(stream_beside({options.json, options.csv, options.ci.junit, options.ci.markdown}),
           report::trend_text(trend));
  if (!options.json.path.empty()) {
    write_output(options.json, report::trend_json_text(trend));
  }
  if (!options.csv.path.empty()) {
    write_output(options.csv, report::trend_csv(trend));
  }
  write_ci_outputs(options.ci, report::trend_summary(trend), strict);
  return static_cast<int>(trend.exit_status(strict));
}

}  // namespace

Command trend_command() {
  const auto options = std::make_shared<TrendOptions>();
  Flags verdict = verdict_flags(options->verdict);
  cli::bound_to(verdict, &options->verdict.strict).help = "exit 1 whenever undecided";
  verdict.push_back(cli::value_flag("accept", options->accepted, "[MODEL@]DATE,...",
                                    "accept a new level: judge only the runs from this date on",
                                    read_acceptances));
  verdict.back().adds_up = true;
  const Flags outputs = {json_flag(options->json),
                         output_flag("csv", options->csv, "write a row for each run as CSV")};
  return {"trend",
          "Finds when a history of records got slower or faster, and what else changed then.",
          group("Verdict", verdict) + group("Output", outputs + ci_flags(options->ci)),
          [options] { return run_trend_command(*options); },
          "RUNS...",
          &options->paths};
}

}  // namespace cnnbench::commands
