#pragma once

#include <string>

#include "analysis/trend.h"
#include "report/ci_summary.h"

// Each form in which `trend` gives its result.
namespace cnnbench::report {

// Returns a chart and the changes of each configuration, then a table and the overall verdict.
std::string trend_text(const analysis::Trend& trend);
CiSummary trend_summary(const analysis::Trend& trend);

std::string trend_json_text(const analysis::Trend& trend);
// Has a row for each run, and one for each file that cannot be read.
std::string trend_csv(const analysis::Trend& trend);

}  // namespace cnnbench::report
