#pragma once

#include <string_view>
#include <vector>

#include "error/error.h"
#include "record/record.h"

namespace cnnbench::record {

// A file that is sound, and is not meant to hold a run.
class NotARun : public Error {
 public:
  explicit NotARun(const std::string& message) : Error(Status::kBadInput, message) {}
};

constexpr int64_t kMaxLogSteps = 20'000'000;

// Reads the runs in the printed output of tf_cnn_benchmarks or of this program. Other lines, and
// prefixes such as time stamps, are skipped. A run with no total is incomplete, and one that
// crashed has a failure. Whatever is inferred gets a remark. Refuses a log with no run, or with
// more than kMaxLogSteps steps in all.
std::vector<Record> parse_run_log(std::string_view text);

}  // namespace cnnbench::record
