#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/history.h"
#include "analysis/speed_ratio.h"
#include "error/error.h"

// Decides whether the newest runs of each history are slower than its best level, for `trend`.
namespace cnnbench::analysis {

// What happened before `date` no longer counts in a verdict.
struct Acceptance {
  std::string model;  // empty for all models
  std::string date;   // a day, or a record's whole date
};

struct NewestSpeed {
  Verdict verdict = Verdict::kSame;  // slower, undecided or same
  double best_images_per_sec = 0;
  double images_per_sec = 0;

  double ratio() const { return images_per_sec / best_images_per_sec; }
};

// Judges the newest of at least two speeds. It is undecided if they are past the threshold, but too
// few or too noisy to be sure of that.
NewestSpeed judge_newest(const Speeds& speeds, const Noise& noise, double threshold);

struct ConfigurationTrend {
  History history;
  Course course{};
  std::string accepted{};  // the date from which the runs count, if one was given
  std::optional<NewestSpeed> newest{};
  Verdict verdict = Verdict::kUnmatched;
  bool looks_slower = false;
  std::vector<std::string> notes{};
};

struct Trend {
  double threshold;  // a fraction
  std::vector<ConfigurationTrend> configurations{};
  std::vector<std::string> unreadable{};  // any of these files may be a run that died

  Verdict verdict() const;
  Status exit_status(bool strict) const;
};

// Refuses runs of which none has a date, and an acceptance that leaves no run to judge.
Trend find_trend(std::vector<Record> runs, const std::vector<Acceptance>& accepted,
                 double threshold);

}  // namespace cnnbench::analysis
