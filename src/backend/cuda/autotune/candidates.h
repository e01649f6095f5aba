#pragma once

#include <set>

#include "backend/cuda/autotune/tuning_budget.h"
#include "backend/cuda/engines/engine.h"

namespace cnnbench::cuda {

// A library's list of engines for one convolution problem, the most promising first.
struct EngineList {
  // A second opinion leads only if the list before it gave no engine, and a fallback only if no
  // list did.
  enum class Role { kLeading, kSecondOpinion, kFallback };
  Role role;
  int slots;  // further settings of its families are built until it has given this many engines
  std::function<std::vector<Candidate>()> candidates;
};

// Returns cuDNN's lists for a real card or a described one. An epilogue gets no fallback list:
// those engines take long to compile, and our own kernel is the better fallback.
std::vector<EngineList> cudnn_lists(const ConvProblem& problem, const CudnnTarget& target,
                                    Numerics numerics);
// Returns cuBLASLt's list and then cuDNN's.
std::vector<EngineList> engine_lists(const ConvProblem& problem, const StreamContext& context,
                                     Numerics numerics);

// These engines are worth timing for one convolution problem.
struct Candidates {
  struct Entry {
    Engine engine;
    bool is_always_timed = false;  // a library's first choice, or an engine that was compiled
    bool is_first_choice = false;
  };
  // The order is that of importance, so that a short budget is spent on the first.
  std::vector<Entry> entries;
  int too_large = 0;             // engines left out because their workspace is too large
  std::set<std::string> failed;  // the names of the engines that could not be built, or do not fit
  std::string last_failure;      // a library's own error message, if there was one
};

struct CandidateRules {
  size_t workspace_limit;
  std::set<std::string> skipped_families{};
  // An earlier search of this problem has timed these engines, which are not built again.
  std::set<std::string> tried{};
  // It could not build or run these.
  std::set<std::string> ruled_out{};
  bool needs_fallback = false;  // none of the engines so far was right
};

// Builds engines in three stages:
//
// 1. Each library's first choice that fits, whatever it costs to compile.
// 2. The first setting of every other precompiled family. If nothing was compiled so far and the
//    problem is large, also the best engine that needs compiling.
// 3. Further settings, while their list has slots.
//
// With a `budget`, the last two stages stop once half of the problem's time is gone. A search that
// goes on after an earlier one always gets one new precompiled engine, if there is any.
Candidates gather_candidates(const ConvProblem& problem, const std::vector<EngineList>& lists,
                             const CandidateRules& rules, TuningBudget* budget);

// Builds the first engine whose name `matches`, if a library offers one.
std::optional<Engine> find_engine(const std::vector<EngineList>& lists,
                                  const std::function<bool(const std::string&)>& matches);

}  // namespace cnnbench::cuda
