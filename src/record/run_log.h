#pragma once

#include <string_view>
#include <vector>

#include "record/record.h"

namespace cnnbench::record {

constexpr int64_t kMaxLogSteps = 20'000'000;

// The runs in the printed output of tf_cnn_benchmarks or of this program. Other lines, and whatever
// stands before a line's own text, are passed over. A run with no total is incomplete. Refuses a
// log with no run, or with more than kMaxLogSteps in all.
std::vector<Record> parse_run_log(std::string_view text);

}  // namespace cnnbench::record
