#pragma once

#include "backend/cuda/autotune/candidates.h"
#include "backend/cuda/autotune/engine_ranking.h"

namespace cnnbench::cuda {

// What all searches of one plan share.
struct SearchContext {
  const StreamContext& streams;
  cudaStream_t idle_stream;
  Numerics numerics;
  std::set<std::string> skipped_families;
  std::vector<std::string>& notes;
};

// The search for the fastest right engine of one convolution problem. It builds candidates
// (candidates.h) and times them on random data (engine_ranking.h).
//
// The winner of a plain problem, one without an epilogue, is cross-checked with an engine of
// another family, and the fp64 reference settles any doubt. An engine with a fused epilogue must be
// faster than the plain winner followed by our own kernel, and must agree with their result.
class EngineSearch {
 public:
  EngineSearch(const ConvProblem& problem, size_t workspace_limit, const SearchContext& context);

  struct Outcome {
    EngineChooser::Choice choice;
    bool was_cut_short = false;
    bool was_limited = false;    // a larger workspace could have brought another winner
    bool was_disturbed = false;  // the card lost time to other work
  };
  const Outcome& outcome() const { return outcome_; }
  const ConvProblem& problem() const { return problem_; }
  size_t workspace_limit() const { return rules_.workspace_limit; }

  // Both may be called again. The winner so far then meets the engines that were not yet timed.
  void search_plain(TuningBudget& budget);
  void search_fused(TuningBudget& budget, const Engine& plain_winner);
  // Whether a fused winner has not yet been compared with this plain winner.
  bool has_not_met(const Engine& plain_winner) const {
    return outcome_.choice.engine && plain_winner.name != plain_name_;
  }

 private:
  Candidates gather(TuningBudget* budget);
  void conclude(EngineRanking& ranking, const TimedEngine* winner);
  const TimedEngine* first_right(EngineRanking& ranking);
  void note_wrong(const Engine& engine);

  ConvProblem problem_;
  const SearchContext& context_;
  CandidateRules rules_;
  std::string plain_name_;
  Outcome outcome_;
};

}  // namespace cnnbench::cuda
