#pragma once

#include "analysis/series.h"
#include "analysis/speed_ratio.h"
#include "commands/shared/output.h"
#include "record/run_files.h"

// Reading and judging earlier runs, shared by `compare`, `report` and a run with --baseline.
namespace cnnbench::commands {

// Reads run files, and names each unreadable one on standard error. Refuses an output that would
// replace one of them.
record::RunFiles read_runs(const std::vector<record::RunFile>& found, const std::string& source,
                           record::Summaries summaries = record::Summaries::kLeftOut);

struct VerdictOptions {
  double threshold = 0.05;  // a fraction
  bool strict = false;
};

Flags verdict_flags(VerdictOptions& options);

struct BaselineOptions {
  NamedPath baseline{};
  size_t max_runs = analysis::kUsualRepeats;
  VerdictOptions verdict{};
  Words given{};
};

Flags baseline_flags(BaselineOptions& options);

// The comparison that follows a run. Without --baseline it does nothing.
class Baseline {
 public:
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
};

}  // namespace cnnbench::commands
