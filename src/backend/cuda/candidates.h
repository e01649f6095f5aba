#pragma once

#include <set>

#include "backend/cuda/engine.h"
#include "backend/cuda/tuning_budget.h"

namespace cnnbench::cuda {

// The engines that are worth timing for one product.
struct Candidates {
  // The libraries' first choices come first, so that a short budget is spent on those.
  std::vector<Engine> engines;
  int too_large = 0;         // how many were left out for their workspace
  std::string last_failure;  // a library's own complaint, if it made one
};

struct CandidateRules {
  Numerics numerics;
  std::set<std::string> skipped_families;
};

// Builds the libraries' leading engines. With a `budget`, that stops once half of the product's
// time is gone, as long as a plain product has one engine.
Candidates gather_candidates(const Product& product, size_t workspace_limit,
                             const CandidateRules& rules, const Lane& lane, TuningBudget* budget);

// Builds the engine of this name, if a library still offers it.
std::optional<Engine> find_engine(const Product& product, const std::string& name,
                                  Numerics numerics, const Lane& lane);

}  // namespace cnnbench::cuda
