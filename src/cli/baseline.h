#pragma once

#include <functional>

#include "cli/output.h"
#include "record/run_files.h"
#include "record/series.h"

// What `compare`, `report` and a run with --baseline share.
namespace cnnbench::cli {

// As record::read_run_files, naming each unreadable file on standard error.
record::RunFiles read_runs(const std::vector<std::string>& paths);

// Refuses an output flag that names one of the files that were read.
void refuse_overwriting(const record::RunFiles& files, const Arguments& arguments,
                        const std::string& flag);

std::vector<Flag> verdict_flags();

// --threshold as a fraction.
double read_threshold(const Arguments& arguments);

FlagGroup baseline_flags();

// The comparison that follows a run. Without --baseline it does nothing.
class Baseline {
 public:
  explicit Baseline(const Arguments& arguments);

  const std::vector<record::Series>& series() const { return base_; }
  bool has_layers() const;

  // Called before any step is spent. Fails on different work, and on a CPU against a GPU.
  void require_comparable(const record::Record& run) const;

  // Repeats the run while undecided, prints the comparison and returns the exit status.
  int judge(const record::Record& run, const std::function<record::Record()>& run_again,
            const Output& output) const;

 private:
  std::vector<record::Series> base_;
  double threshold_;
  bool strict_;
  size_t most_runs_;
};

}  // namespace cnnbench::cli
