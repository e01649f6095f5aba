#pragma once

#include <set>

#include "backend/cuda/autotune/tuning_budget.h"
#include "backend/cuda/engines/engine.h"

namespace cnnbench::cuda {

// These engines are worth timing for one convolution problem.
struct Candidates {
  // The libraries' first choices come first, so that a short budget is spent on those.
  std::vector<Engine> engines;
  int too_large = 0;         // engines left out because their workspace is too large
  std::string last_failure;  // a library's own error message, if there was one
};

struct CandidateRules {
  Numerics numerics;
  std::set<std::string> skipped_families;
};

// Builds the libraries' leading engines. With a `budget`, building stops once half of the problem's
// time is gone, but not before a plain problem has one engine.
Candidates gather_candidates(const ConvProblem& problem, size_t workspace_limit,
                             const CandidateRules& rules, const StreamContext& context,
                             TuningBudget* budget);

enum class Lookup { kName, kFamily };

// Builds the engine of this name, or the first of this family, if a library offers it.
std::optional<Engine> find_engine(const ConvProblem& problem, const std::string& name,
                                  Numerics numerics, const StreamContext& context,
                                  Lookup lookup = Lookup::kName);

}  // namespace cnnbench::cuda
