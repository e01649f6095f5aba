#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "record/record.h"

namespace cnnbench {

// Interpolates linearly. `fraction` is from 0 to 1, and `values` must not be empty.
double percentile(std::vector<double> values, double fraction);

// Returns the median of an optional figure, over the items that have it.
std::optional<double> median_of(const auto& items, const auto& figure) {
  std::vector<double> values;
  for (const auto& item : items) {
    if (const std::optional<double> value = std::invoke(figure, item)) {
      values.push_back(*value);
    }
  }
  return values.empty() ? std::nullopt : std::optional(percentile(values, 0.5));
}

namespace record {

// Gives a run the percentiles of its steps, unless it has them already. A log gets none, because
// its steps are means between its lines.
void add_step_percentiles(Record& run);

}  // namespace record
}  // namespace cnnbench
