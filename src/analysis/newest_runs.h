#pragma once

#include "analysis/series.h"

namespace cnnbench::analysis {

enum class SideKind { kBase, kNew };

// A machine is judged as it is now, so that its history neither hides a fault nor lowers the base.
// This keeps each machine's runs within a day of its last, and at least five. On the base's side,
// it first drops the runs with another driver or other libraries than the last.
std::vector<Series> newest_runs(const std::vector<Series>& all, SideKind side);

}  // namespace cnnbench::analysis
