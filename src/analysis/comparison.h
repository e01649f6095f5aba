#pragma once

#include <functional>

#include "analysis/causes.h"
#include "analysis/series.h"
#include "analysis/slow_machines.h"
#include "analysis/speed_ratio.h"
#include "analysis/tail_latency.h"
#include "error/error.h"

// Decides whether new runs are slower or faster than a base, for `compare` and --baseline.
namespace cnnbench::analysis {

struct ComparedSide {
  std::string setup;  // the device and precision; empty where the side lacks the configuration
  int runs = 0;       // the number of runs that the speed comes from
  double images_per_sec = 0;
  std::string device{};  // see device_label
  std::string card{};    // the device's bare name
  std::string precision{};
  Efficiency efficiency{};
  StepPercentiles percentiles{};
};

struct ComparedConfiguration {
  record::Config config;
  Verdict verdict = Verdict::kUnmatched;
  ComparedSide base{};
  ComparedSide now{};
  std::optional<SpeedRatio> ratio{};
  bool by_quick_steps = false;  // the ratio and the layers leave out delays on a shared CPU
  std::vector<Difference> differences{};
  std::vector<LayerChange> layers{};  // largest slowdown first, or largest saving if surely faster
  std::vector<std::string> notes{};
  std::string left_out{};  // the note that names the rest of a --baseline
  std::vector<SlowMachine> machines{};
  // The medians, or a lone machine's newest two runs, are past the threshold.
  bool looks_slower = false;
  bool p99_grew = false;  // this is named, and changes no verdict
};

struct Comparison {
  double threshold;  // a fraction
  std::vector<ComparedConfiguration> configurations;

  // Returns the worst verdict among the configurations.
  Verdict verdict() const;
  Status exit_status(bool strict) const;
  bool passes(bool strict) const { return exit_status(strict) == Status::kSuccess; }
  // Whether the verdict against a baseline is undecided, or rests on one slow run.
  bool needs_another_run() const;
  // Returns the geometric mean of the configurations' ratios, if any has one.
  std::optional<double> overall_ratio() const;
};

// Pairs each configuration of the base with the most similar new one that did the same work.
// Refuses sides that have no work in common, and a base that has no measured speed.
Comparison compare(const std::vector<Series>& all_base, const std::vector<Series>& all_new,
                   double threshold);

// Returns the configuration of the base that `compare` would pair with this run. It refuses the
// same inputs as `compare`, and fails a CPU's run against a GPU's.
const Series& counterpart(const std::vector<Series>& base, const Record& run);

// Compares the repeats of one configuration with their counterpart in `baseline`.
Comparison compare_with_baseline(const std::vector<Series>& baseline,
                                 const std::vector<Record>& runs, double threshold);

// Adds runs while another is needed, up to `max_runs` in all. It stops at a run that is not
// complete, and leaves that run out.
Comparison compare_until_decided(const std::vector<Series>& baseline, const Record& first,
                                 double threshold, size_t max_runs,
                                 const std::function<Record()>& run_again);

}  // namespace cnnbench::analysis
