#pragma once

#include <set>

#include "analysis/series.h"

namespace cnnbench::analysis {

enum class SideKind { kBase, kNew };

// A machine is judged as it is now, so that its history neither hides a fault nor lowers the base.
// This keeps each machine's runs within a day of its last, and at least five. On the base's side,
// it first drops the runs with another driver or other libraries than the last.
std::vector<Series> newest_runs(const std::vector<Series>& all, SideKind side);

// Whether the run has a date, and one that is not in the future.
bool has_trusted_date(const Record& run);

// When a job has run, in Unix seconds. A job that dies leaves no record, so only this shows that
// its newest runs are no longer new. The clock is not asked, so that an old folder keeps its
// verdict.
class Schedule {
 public:
  // A run with no trusted date is passed over.
  void add(const Record& run);

  // These are 0 if there is no run.
  int64_t first() const { return times_.empty() ? 0 : *times_.begin(); }
  int64_t last() const { return times_.empty() ? 0 : *times_.rbegin(); }

  // Whether it ran on three days or more, which a single job and one retry do not.
  bool is_regular() const { return days_.size() >= 3; }

  // Whether another run should have come before `now`.
  bool is_overdue_at(int64_t now) const;

 private:
  std::set<int64_t> times_;
  std::set<int64_t> days_;
};

}  // namespace cnnbench::analysis
