#pragma once

#include <optional>
#include <vector>

#include "record/record.h"

// The percentiles of a step's time over several runs. docs/regressions.md gives the method.
namespace cnnbench::analysis {

// Each is the median over the runs that have it.
struct StepPercentiles {
  std::optional<double> p50_ms{};
  std::optional<double> p90_ms{};
  std::optional<double> p99_ms{};
};

StepPercentiles typical_percentiles(const std::vector<const record::Record*>& runs);
StepPercentiles typical_percentiles(const std::vector<record::Record>& runs);

// Whether the p99 grew by more than `threshold`, which is a fraction, and by more than the chance
// of a few steps or of one run can explain.
bool has_p99_grown(const std::vector<record::Record>& base, const std::vector<record::Record>& now,
                   double threshold);

}  // namespace cnnbench::analysis
