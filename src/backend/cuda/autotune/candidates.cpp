#include "backend/cuda/autotune/candidates.h"

#include <algorithm>
#include <climits>
#include <map>
#include <utility>

namespace cnnbench::cuda {
namespace {

// This many new engines are built from each of kHeuristics. For a dense layer, cuDNN serves mainly
// to cross-check cuBLAS.
constexpr std::array kEnginesPerHeuristic = {12, 4, 2};
constexpr int kEnginesPerHeuristicIfDense = 1;

constexpr double kShareForBuilding = 0.5;

class CandidateGatherer {
 public:
  CandidateGatherer(const ConvProblem& problem, size_t workspace_limit, const CandidateRules& rules,
                    TuningBudget* budget)
      : problem_(problem),
        workspace_limit_(workspace_limit),
        rules_(rules),
        budget_(budget),
        may_compile_(is_worth_compiling(problem)) {}

  bool is_empty() const { return ranked_.empty(); }
  bool needs_an_engine() const { return is_empty() && problem_.epilogue == Epilogue::kNone; }

  // Builds up to `count` new engines from a library's list. If the library fails, it adds no more.
  void take(const std::function<std::vector<Candidate>()>& list, int count, int first_rank = 0) {
    try {
      int rank = first_rank;
      for (const Candidate& candidate : has_time() ? list() : std::vector<Candidate>()) {
        if (rank - first_rank < count && admits(candidate) && build(candidate, rank)) {
          ++rank;
        }
      }
    } catch (const Error& error) {
      if (!can_go_on_after(error)) {
        throw;
      }
      found_.last_failure = error.what();
    }
  }

  Candidates finish() {
    if (needs_an_engine() && naive_) {
      build(*naive_, 0);
    }
    for (const auto& [rank, engine] : ranked_) {
      found_.engines.push_back(engine);
    }
    return found_;
  }

 private:
  bool has_time() const {
    return budget_ == nullptr || needs_an_engine() || budget_->allows(kShareForBuilding);
  }

  // cuDNN's engine 0 is a plain loop that can take minutes on a large convolution. It is often the
  // best for a depthwise one, and otherwise it is the last resort. With statistics, the number 0
  // belongs to a fast engine.
  bool is_naive(const Candidate& candidate) const {
    const bool is_depthwise = problem_.groups > 1 && problem_.w.c == 1;
    return family_of(candidate.name) == "cuDNN 0" && problem_.epilogue != Epilogue::kStatistics &&
           !is_depthwise;
  }

  bool admits(const Candidate& candidate) {
    if (rules_.skipped_families.contains(family_of(candidate.name)) ||
        !seen_.insert(candidate.name).second) {
      return false;
    }
    if (is_naive(candidate)) {
      naive_ = candidate;
      return false;
    }
    if (!candidate.compiles) {
      return has_time();
    }
    return needs_an_engine() || (std::exchange(may_compile_, false) &&
                                 (budget_ == nullptr || budget_->allows_compiling()));
  }

  bool build(const Candidate& candidate, int rank) {
    std::optional<Engine> engine;
    if (candidate.compiles && budget_ != nullptr) {
      budget_->count_as_compiling([&] { engine = candidate.build(); });
    } else {
      engine = candidate.build();
    }
    const bool fits = engine && engine->workspace_bytes <= workspace_limit_;
    found_.too_large += engine && !fits ? 1 : 0;
    if (fits) {
      ranked_.emplace(rank, *engine);
    }
    return fits;
  }

  const ConvProblem& problem_;
  size_t workspace_limit_;
  const CandidateRules& rules_;
  TuningBudget* budget_;
  bool may_compile_;
  std::set<std::string> seen_;
  std::optional<Candidate> naive_;
  std::multimap<int, Engine> ranked_;  // keyed by rank in the library's list
  Candidates found_;
};

}  // namespace

Candidates gather_candidates(const ConvProblem& problem, size_t workspace_limit,
                             const CandidateRules& rules, const StreamContext& context,
                             TuningBudget* budget) {
  CandidateGatherer gatherer(problem, workspace_limit, rules, budget);
  gatherer.take([&] { return cublas_candidates(problem, context); }, INT_MAX);
  const bool second_opinion = problem.is_dense() && !gatherer.is_empty();
  for (size_t list = 0; list < kHeuristics.size(); ++list) {
    if (kHeuristics[list] != CUDNN_HEUR_MODE_FALLBACK || gatherer.is_empty()) {
      gatherer.take(
          [&] {
            return cudnn_candidates(problem, {context.cudnn()}, kHeuristics[list], rules.numerics);
          },
          second_opinion ? kEnginesPerHeuristicIfDense : kEnginesPerHeuristic[list],
          static_cast<int>(list));
    }
  }
  return gatherer.finish();
}

std::optional<Engine> find_engine(const ConvProblem& problem, const std::string& name,
                                  Numerics numerics, const StreamContext& context, Lookup lookup) {
  const bool is_cudnn = name.starts_with("cuDNN");
  for (size_t list = 0; list < (is_cudnn ? kHeuristics.size() : 1); ++list) {
    const std::vector<Candidate> candidates =
        is_cudnn ? cudnn_candidates(problem, {context.cudnn()}, kHeuristics[list], numerics)
                 : cublas_candidates(problem, context);
    auto it = std::ranges::find(candidates, name, &Candidate::name);
    if (it == candidates.end() && lookup == Lookup::kFamily) {
      it =
          std::ranges::find(candidates, name, [](const Candidate& c) { return family_of(c.name); });
    }
    if (it != candidates.end()) {
      return it->build();
    }
  }
  return std::nullopt;
}

}  // namespace cnnbench::cuda
