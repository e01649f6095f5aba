#include "commands/baseline.h"
#include "report/comparison_text.h"

namespace cnnbench::commands {
namespace {

struct CompareOptions {
  Words paths;
  VerdictOptions verdict;
  NamedPath json;
};

int run_compare_command(const CompareOptions& options) {
  if (options.paths.size() != 2) {
    refuse("compare takes two paths, BASE and NEW, not {}; put a side's files in one folder",
           options.paths.size());
  }
  const Output output(options.json);
  std::vector<std::vector<analysis::Series>> sides;
  std::vector<std::string> unreadable;
  for (const std::string& path : options.paths) {
    record::RunFiles files = read_runs({path}, {options.json});
    sides.push_back(analysis::group_runs(std::move(files.runs)));
    unreadable.insert(unreadable.end(), files.unreadable.begin(), files.unreadable.end());
  }
  const auto [threshold, strict] = options.verdict;
  const analysis::Comparison comparison = analysis::compare(sides[0], sides[1], threshold);
  output.print(report::comparison_text(comparison));
  output.write_json(report::comparison_json_text(comparison, unreadable));
  return comparison.passes(strict) && (!strict || unreadable.empty()) ? 0 : 1;
}

}  // namespace

Command compare_command() {
  const auto options = std::make_shared<CompareOptions>();
  return {"compare",
          "Says whether runs got faster or slower, and where. Takes records, folders or logs.",
          group("Verdict", verdict_flags(options->verdict)) +
              group("Output", {json_flag(options->json)}),
          [options] { return run_compare_command(*options); },
          "BASE NEW",
          &options->paths};
}

}  // namespace cnnbench::commands
