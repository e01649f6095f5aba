#pragma once

#include <map>

#include "analysis/newest_runs.h"
#include "analysis/speed_ratio.h"

// Finds the machines that are slower by themselves, which the median of a fleet would hide.
// docs/fleet.md gives the method.
namespace cnnbench::analysis {

struct SlowMachine {
  std::string name;
  Verdict verdict;  // slower, or undecided if chance could explain it among so many machines
  size_t runs;
  double images_per_sec;
  double ratio;
  bool against_itself;  // the base is this machine's own runs, and not those of all machines
};

// Returns them slowest first. `tests` counts the machines of all configurations that are judged.
std::vector<SlowMachine> slow_machines(const std::vector<Record>& base,
                                       const std::vector<Record>& now, double threshold,
                                       size_t tests);

// Says which machines of the base did the same work again, on the same kind of device. In a history
// of many nights, a machine whose runs have stopped while others go on is absent.
class Attendance {
 public:
  struct Roll {
    size_t shared = 0;  // the machines that both sides have
    std::vector<std::string> absent;
  };

  explicit Attendance(const std::vector<Series>& now);

  Roll call(const std::vector<Record>& base) const;

  // Whether no machine still does the work of this run of the new side.
  bool has_stopped(const Record& run) const;

 private:
  bool has_stopped(const Schedule& schedule) const;

  // By the work, and a machine's key, or "host NAME", or kAnyMachine.
  std::map<std::pair<std::string, std::string>, Schedule> schedules_;
  int64_t newest_ = 0;
  int64_t newest_regular_ = 0;
};

}  // namespace cnnbench::analysis
