#pragma once

#include "analysis/series.h"
#include "analysis/speed_ratio.h"
#include "commands/shared/output.h"
#include "record/run_files.h"
#include "report/ci_summary.h"

// Reading and judging earlier runs, shared by `compare`, `trend`, `report` and --baseline.
namespace cnnbench::commands {

// Reads run files, and names each unreadable one on standard error. Refuses an output that would
// replace one of them.
record::RunFiles read_runs(const std::vector<record::RunFile>& found, const std::string& source,
                           record::Summaries summaries = record::Summaries::kLeftOut,
                           Status if_all_unreadable = Status::kBadInput);

struct VerdictOptions {
  double threshold = 0.05;  // a fraction
  bool strict = false;
};

Flags verdict_flags(VerdictOptions& options);

struct CiOutputs {
  NamedPath junit{};
  NamedPath markdown{};
};

Flags ci_flags(CiOutputs& outputs);
void write_ci_outputs(const CiOutputs& outputs, const report::CiSummary& summary, bool strict);

// A command's text moves to standard error if any of its outputs is "-".
std::FILE* stream_beside(const NamedPaths& outputs);

struct BaselineOptions {
  NamedPath baseline{};
  size_t max_runs = analysis::kUsualRepeats;
  VerdictOptions verdict{};
  CiOutputs ci{};
  Words given{};
};

Flags baseline_flags(BaselineOptions& options);

// A run lists these right after baseline_flags. `validate` does not, since it has its own --junit.
Flags baseline_ci_flags(BaselineOptions& options);

// The comparison that follows a run. Without --baseline it does nothing.
class Baseline {
 public:
  // Until `judge` replaces them, --junit and --markdown say that the run has not finished.
  explicit Baseline(const BaselineOptions& options);

  const std::vector<analysis::Series>& series() const { return base_; }
  bool has_layers() const;

  // Call this before the first step. It fails if the baseline did different work, or if the
  // baseline ran on a GPU and this run is on a CPU.
  void require_comparable(const record::Record& run) const;

  // These take the repeats of the run so far. `judge` prints the comparison and returns the exit
  // status.
  bool needs_another_run(const std::vector<record::Record>& runs) const;
  int judge(const std::vector<record::Record>& runs, const Output& output) const;

 private:
  BaselineOptions options_;
  std::vector<analysis::Series> base_;
  Words unreadable_;
};

}  // namespace cnnbench::commands
