#pragma once

#include "analysis/comparison.h"

namespace cnnbench::report {

// Returns a table of the verdicts, then what differed and which layers changed, and last the
// overall verdict.
std::string comparison_text(const analysis::Comparison& comparison);

std::string comparison_json_text(const analysis::Comparison& comparison,
                                 const std::vector<std::string>& unreadable);

}  // namespace cnnbench::report
