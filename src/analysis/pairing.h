#pragma once

#include "analysis/series.h"

// Decides which configuration of the new side is compared with which of the base.
namespace cnnbench::analysis {

// Returns, for each configuration of the base, the most similar new one that did the same work, or
// null. No new one is used twice.
std::vector<const Series*> pair_up(const std::vector<Series>& base, const std::vector<Series>& now);

// Refuses two sides that have no work in common, and names how their most alike runs differ.
[[noreturn]] void refuse_different_work(const std::vector<Series>& base,
                                        const std::vector<Series>& now);

}  // namespace cnnbench::analysis
