#pragma once

#include <vector>

#include "record/record.h"

namespace cnnbench {

// Interpolates linearly. `fraction` is from 0 to 1, and `values` must not be empty.
double percentile(std::vector<double> values, double fraction);

namespace record {

// Gives a run the percentiles of its steps, unless it has them already. A log gets none, because
// its steps are means between its lines.
void add_step_percentiles(Record& run);

}  // namespace record
}  // namespace cnnbench
