#pragma once

#include "record/causes.h"
#include "record/series.h"
#include "record/speed_ratio.h"

namespace cnnbench::record {

struct ComparedSide {
  std::string setup;  // the device and precision; empty where the side lacks the configuration
  int runs = 0;       // those that the speed comes from
  double images_per_sec = 0;
};

struct ComparedConfiguration {
  Config config;
  Verdict verdict = Verdict::kUnmatched;
  ComparedSide base{};
  ComparedSide now{};
  std::optional<SpeedRatio> ratio{};
  bool by_quick_steps = false;  // the ratio and the layers leave out delays on a shared CPU
  std::vector<Difference> differences{};
  std::vector<LayerChange> layers{};  // most time added first; most saved, if it is surely faster
  std::vector<std::string> notes{};
};

struct Comparison {
  double threshold;  // a fraction
  std::vector<ComparedConfiguration> configurations;

  // The gravest of the configurations' verdicts.
  Verdict verdict() const;
  bool passes(bool strict) const;
};

// Pairs each configuration of the base with the most alike one of the same work on the new side.
// Refuses sides that have no work in common, and a base that has no speed.
Comparison compare(const std::vector<Series>& base, const std::vector<Series>& now,
                   double threshold);

// The configuration of the base that `compare` would pair with this run. Refuses as it does.
const Series& counterpart(const std::vector<Series>& base, const Record& run);

}  // namespace cnnbench::record
