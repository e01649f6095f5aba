#pragma once

#include <optional>
#include <vector>

#include "record/percentiles.h"
#include "record/record.h"

// The percentiles of a step's time over several runs. docs/regressions.md gives the method.
namespace cnnbench::analysis {

// Each is the median over the runs that have it.
struct StepPercentiles {
  std::optional<double> p50_ms{};
  std::optional<double> p90_ms{};
  std::optional<double> p99_ms{};
};

// `runs` holds records, or pointers to them.
StepPercentiles typical_percentiles(const auto& runs) {
  using record::Record;
  return {median_of(runs, &Record::p50_ms), median_of(runs, &Record::p90_ms),
          median_of(runs, &Record::p99_ms)};
}

// Whether the p99 grew by more than `threshold`, which is a fraction, and by more than the chance
// of a few steps or of one run can explain.
bool has_p99_grown(const std::vector<record::Record>& base, const std::vector<record::Record>& now,
                   double threshold);

}  // namespace cnnbench::analysis
