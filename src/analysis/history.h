#pragma once

#include <string>
#include <vector>

#include "analysis/causes.h"
#include "analysis/change_points.h"
#include "analysis/series.h"

// Divides runs into histories, and says when each one's speed changed and what else changed then.
namespace cnnbench::analysis {

// The runs of one configuration over time. They are of one machine, or of machines that followed
// each other.
struct History {
  Series series;
  std::string machine{};  // empty if the runs name none, or several
  size_t machines = 1;
};

// A host's CPU does not divide a history, since a new one may be the cause of a change.
std::vector<History> histories_of(std::vector<Record> runs);

struct Change {
  ChangePoint point;
  std::vector<Difference> differences{};  // of the set-up, and of the engines of `layers`
  std::vector<LayerChange> layers{};      // the few that account for a large share of the change
};

struct Course {
  Noise noise{};
  SpeedFit fit{};
  std::vector<Change> changes{};
};

// The runs are finished ones, with the oldest first.
Course course_of(const std::vector<Record>& runs);

// Returns the run's date without the time of day.
inline std::string day_of(const Record& run) {
  return run.environment.date.substr(0, 10);
}

}  // namespace cnnbench::analysis
