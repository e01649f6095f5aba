#pragma once

#include <nlohmann/json_fwd.hpp>

#include "analysis/comparison.h"
#include "analysis/history.h"
#include "report/ci_summary.h"

namespace cnnbench::report {

enum class Layers { kWhereChanged, kAll };

// Returns the overall ratio and a table of the verdicts, then what differed and which layers and
// machines changed, and last the overall verdict.
std::string comparison_text(const analysis::Comparison& comparison,
                            Layers layers = Layers::kWhereChanged);

std::string comparison_json_text(const analysis::Comparison& comparison,
                                 const std::vector<std::string>& unreadable);

CiSummary comparison_summary(const analysis::Comparison& comparison, const std::string& command);

// Lists a history's changes, with their differences and layers in the form that `compare` has.
nlohmann::ordered_json changes_json(const std::vector<analysis::Change>& changes,
                                    const std::vector<record::Record>& runs);

}  // namespace cnnbench::report
