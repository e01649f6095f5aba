#pragma once

#include "record/comparison.h"

namespace cnnbench::report {

// A table of the verdicts, then what differed and where the time went, then the whole's verdict.
std::string comparison_text(const record::Comparison& comparison);

std::string comparison_json_text(const record::Comparison& comparison,
                                 const std::vector<std::string>& unreadable);

}  // namespace cnnbench::report
