#include "cli/baseline.h"
#include "cli/command.h"
#include "error/error.h"
#include "report/comparison_text.h"

namespace cnnbench::cli {
namespace {

int run_compare(const Arguments& arguments) {
  if (arguments.operands.size() != 2) {
    refuse("compare takes two paths, BASE and NEW, not {}; put a side's files in one folder",
           arguments.operands.size());
  }
  const Output output(arguments);
  const double threshold = read_threshold(arguments);
  std::vector<std::vector<record::Series>> sides;
  std::vector<std::string> unreadable;
  for (const std::string& path : arguments.operands) {
    record::RunFiles files = read_runs({path});
    refuse_overwriting(files, arguments, "json");
    sides.push_back(record::group_runs(std::move(files.runs)));
    unreadable.insert(unreadable.end(), files.unreadable.begin(), files.unreadable.end());
  }
  const record::Comparison comparison = record::compare(sides[0], sides[1], threshold);
  output.print(report::comparison_text(comparison));
  output.write_json(report::comparison_json_text(comparison, unreadable));
  const bool strict = arguments.is_on("strict");
  return comparison.passes(strict) && (!strict || unreadable.empty()) ? 0 : 1;
}

}  // namespace

Command compare_command() {
  return {"compare",
          "Says whether runs got faster or slower, and where. Takes records, folders or logs.",
          {{"Verdict", verdict_flags()}, {"Output", {json_flag()}}},
          run_compare,
          "BASE NEW"};
}

}  // namespace cnnbench::cli
