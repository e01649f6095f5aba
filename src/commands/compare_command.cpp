#include <algorithm>
#include <array>
#include <set>

#include "commands/commands.h"
#include "commands/shared/baseline.h"
#include "os/files.h"
#include "report/comparison_text.h"

namespace cnnbench::commands {
namespace {

struct CompareOptions {
  Words paths;
  VerdictOptions verdict;
  NamedPath json;
  CiOutputs ci;
  bool layers = false;
};

// Where one side's folder holds the other side, the inner files count only on their own side.
// Returns false and changes nothing if that would leave `outer` without a run.
bool remove_shared(std::vector<record::RunFile>& outer, const std::vector<record::RunFile>& inner) {
  std::set<std::string> shared;
  std::ranges::transform(inner, std::inserter(shared, shared.end()), &record::RunFile::identity);
  std::vector<record::RunFile> own = outer;
  std::erase_if(own, [&](const record::RunFile& file) { return shared.contains(file.identity); });
  if (own.size() == outer.size() || std::ranges::any_of(own, [](const record::RunFile& file) {
        return record::holds_runs(file.path);
      })) {
    outer = own;
    return true;
  }
  return false;
}

// An unreadable file of the new side is a failed configuration already. One of the base fails the
// command only under --strict.
report::CiSummary summary_with_files(const analysis::Comparison& comparison,
                                     const Words& unreadable, bool strict) {
  report::CiSummary summary = report::comparison_summary(comparison, "compare");
  report::add_unreadable(summary, unreadable, analysis::Verdict::kUndecided);
  if (strict && !unreadable.empty() && comparison.passes(strict)) {
    summary.verdict = "failed (--strict, and a file of the base is unreadable)";
  }
  return summary;
}

int run_compare_command(const CompareOptions& options) {
  if (options.paths.size() != 2) {
    refuse("compare takes two paths, BASE and NEW, not {}; put a side's files in one folder",
           options.paths.size());
  }
  std::vector<std::vector<analysis::Series>> sides;
  std::vector<std::string> unreadable;
  std::array found = {record::find_run_files({options.paths[0]}),
                      record::find_run_files({options.paths[1]})};
  if (!remove_shared(found[0], found[1])) {
    remove_shared(found[1], found[0]);
  }
  for (const size_t side : {0, 1}) {
    const std::string& path = options.paths[side];
    // A file that is named by itself and holds no run is a wrong argument.
    const bool may_have_died = side == 1 && os::file_status(path).kind == os::FileKind::kFolder;
    record::RunFiles files = read_runs(found[side], path, record::Summaries::kLeftOut,
                                       may_have_died ? Status::kFailed : Status::kBadInput);
    if (side == 1 && !files.unreadable.empty()) {
      const record::Failure failure{
          static_cast<int>(Status::kFailed),
          fmt::format("{} of the files cannot be read, and may be runs that died",
                      files.unreadable.size())};
      files.runs.push_back({.config = {.model = record::kUnknownModel, .batch_size = 1},
                            .device = {"device"},
                            .failure = failure});
    }
    sides.push_back(analysis::group_runs(std::move(files.runs)));
    unreadable.insert(unreadable.end(), files.unreadable.begin(), files.unreadable.end());
  }
  const auto [threshold, strict] = options.verdict;
  const analysis::Comparison comparison = analysis::compare(sides[0], sides[1], threshold);
  print_to(stream_beside({options.json, options.ci.junit, options.ci.markdown}),
           report::comparison_text(
               comparison, options.layers ? report::Layers::kAll : report::Layers::kWhereChanged));
  write_output(options.json, report::comparison_json_text(comparison, unreadable));
  write_ci_outputs(options.ci, summary_with_files(comparison, unreadable, strict), strict);
  return static_cast<int>(strict && !unreadable.empty() ? Status::kFailed
                                                        : comparison.exit_status(strict));
}

}  // namespace

Command compare_command() {
  const auto options = std::make_shared<CompareOptions>();
  return {"compare",
          "Says whether runs got faster or slower, and where. Takes records, folders or logs.",
          group("Verdict", verdict_flags(options->verdict)) +
              group("Output",
                    Flags{boolean_flag("layers", options->layers,
                                       "list the layers of every row, also between two cards"),
                          json_flag(options->json)} +
                        ci_flags(options->ci)),
          [options] { return run_compare_command(*options); },
          "BASE NEW",
          &options->paths};
}

}  // namespace cnnbench::commands
