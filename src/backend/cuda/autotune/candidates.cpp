#include "backend/cuda/autotune/candidates.h"

#include <algorithm>
#include <climits>

#include "backend/cuda/engines/padded_input.h"

namespace cnnbench::cuda {
namespace {

using ListRole = EngineList::Role;

constexpr double kShareForBuilding = 0.5;
// A list whose first choices fail to compile, or do not fit, gets this many attempts.
constexpr int kMaxCompilations = 3;

// Compiling takes up to two seconds. A depthwise convolution has few multiplications and is limited
// by memory, so its size counts too.
bool is_worth_compiling(const ConvProblem& problem) {
  return problem.terms() * problem.result().size() >= 50'000'000 ||
         problem.x.size() + problem.y.size() >= 1'000'000;
}

class CandidateGatherer {
 public:
  CandidateGatherer(const ConvProblem& problem, const std::vector<EngineList>& lists,
                    const CandidateRules& rules, TuningBudget* budget)
      : problem_(problem), rules_(rules), budget_(budget), tried_(rules.tried) {
    tried_.insert(rules.ruled_out.begin(), rules.ruled_out.end());
    for (const EngineList& list : lists) {
      sources_.push_back({list});
    }
  }

  Candidates gather() {
    bool last_gave_one = false;
    for (Source& source : sources_) {
      const ListRole role = source.list.role;
      source.is_used = role != ListRole::kFallback || !has_first_choice_ || rules_.needs_fallback;
      if (source.is_used && (role != ListRole::kSecondOpinion || !last_gave_one)) {
        last_gave_one = take_first_choice(source);
        has_first_choice_ = has_first_choice_ || last_gave_one;
      }
    }
    std::erase_if(sources_, [](const Source& source) { return !source.is_used; });
    std::ranges::for_each(sources_, [&](Source& source) { take_families(source); });
    std::ranges::for_each(sources_, [&](Source& source) { take_further_settings(source); });
    return found_;
  }

 private:
  struct Source {
    EngineList list;
    std::optional<std::vector<Candidate>> candidates{};
    bool is_used = true;
    int taken = 0;
  };

  bool needs_an_engine() const { return !has_first_choice_ && problem_.is_plain(); }
  bool has_time() const { return budget_ == nullptr || budget_->allows(kShareForBuilding); }

  bool take_first_choice(Source& source) {
    int compilations = 0;
    return std::ranges::any_of(listed(source), [&](const Candidate& candidate) {
      const bool may_build =
          !candidate.compiles || needs_an_engine() || compilations++ < kMaxCompilations;
      return has(candidate) || (may_build && take(source, candidate, true));
    });
  }

  void take_families(Source& source) {
    std::set<std::string> families;
    for (const Candidate& candidate : listed(source)) {
      const std::string family = family_of(candidate.name);
      has_compiled_ = has_compiled_ || (candidate.compiles && has(candidate));
      if (!families.contains(family) &&
          (has(candidate) || (may_take(candidate) && take(source, candidate, false)))) {
        families.insert(family);
      }
    }
  }

  void take_further_settings(Source& source) {
    for (const Candidate& candidate : listed(source)) {
      source.taken += static_cast<int>(rules_.tried.contains(candidate.name));
      if (source.taken < source.list.slots && !candidate.compiles && may_take(candidate)) {
        take(source, candidate, false);
      }
    }
  }

  bool has(const Candidate& candidate) const {
    return rules_.tried.contains(candidate.name) ||
           std::ranges::any_of(found_.entries, [&](const Candidates::Entry& entry) {
             return entry.engine.name == candidate.name;
           });
  }

  bool may_take(const Candidate& candidate) const {
    if (tried_.contains(candidate.name)) {
      return false;
    }
    if (!candidate.compiles) {
      return found_.entries.empty() || has_time();
    }
    return !has_compiled_ && is_worth_compiling(problem_) &&
           (budget_ == nullptr || budget_->allows_compiling());
  }

  bool take(Source& source, const Candidate& candidate, bool is_first_choice) {
    if (!tried_.insert(candidate.name).second) {
      return false;
    }
    std::optional<Engine> engine;
    const auto build = [&] { ask_library([&] { engine = candidate.build(); }); };
    has_compiled_ = has_compiled_ || candidate.compiles;
    if (candidate.compiles && budget_ != nullptr) {
      budget_->count_as_compiling(build);
    } else {
      build();
    }
    if (!engine || engine->workspace_bytes > rules_.workspace_limit) {
      found_.too_large += engine ? 1 : 0;
      found_.failed.insert(candidate.name);
      return false;
    }
    found_.entries.push_back({*engine,
                              is_first_choice || candidate.compiles || found_.entries.empty(),
                              is_first_choice});
    ++source.taken;
    return true;
  }

  const std::vector<Candidate>& listed(Source& source) {
    if (!source.candidates) {
      std::vector<Candidate> candidates;
      ask_library([&] { candidates = source.list.candidates(); });
      std::erase_if(candidates, [&](const Candidate& candidate) {
        return rules_.skipped_families.contains(family_of(candidate.name));
      });
      source.candidates = std::move(candidates);
    }
    return *source.candidates;
  }

  void ask_library(const std::function<void()>& request) {
    try {
      request();
    } catch (const Error& error) {
      if (!can_go_on_after(error)) {
        throw;
      }
      found_.last_failure = error.what();
    }
  }

  const ConvProblem& problem_;
  const CandidateRules& rules_;
  TuningBudget* budget_;
  std::vector<Source> sources_;
  std::set<std::string> tried_;
  bool has_first_choice_ = false;
  bool has_compiled_ = false;
  Candidates found_;
};

}  // namespace

// cuBLASLt nearly always wins on a dense layer, so cuDNN gets no slots for further settings there.
std::vector<EngineList> cudnn_lists(const ConvProblem& problem, const CudnnTarget& target,
                                    Numerics numerics) {
  const auto list = [&](ListRole role, int slots, cudnnBackendHeurMode_t heuristic) {
    return EngineList{role, problem.is_dense() ? 0 : slots,
                      [=] { return cudnn_candidates(problem, target, heuristic, numerics); }};
  };
  std::vector<EngineList> lists = {list(ListRole::kLeading, 12, CUDNN_HEUR_MODE_A),
                                   list(ListRole::kSecondOpinion, 4, CUDNN_HEUR_MODE_B)};
  if (problem.is_plain()) {
    lists.push_back(list(ListRole::kFallback, 2, CUDNN_HEUR_MODE_FALLBACK));
  }
  if (const std::optional<ConvProblem> padded = with_padded_input(problem)) {
    lists.push_back({ListRole::kLeading, 4, [problem, target, numerics, padded = *padded] {
                       std::vector<Candidate> candidates =
                           cudnn_candidates(padded, target, CUDNN_HEUR_MODE_A, numerics);
                       for (Candidate& candidate : candidates) {
                         candidate = cropped(problem, candidate);
                       }
                       return candidates;
                     }});
  }
  return lists;
}

std::vector<EngineList> engine_lists(const ConvProblem& problem, const StreamContext& context,
                                     Numerics numerics) {
  std::vector<EngineList> lists = cudnn_lists(problem, {context.cudnn()}, numerics);
  lists.insert(lists.begin(), {ListRole::kLeading, INT_MAX, [problem, &context] {
                                 return cublas_candidates(problem, context);
                               }});
  return lists;
}

Candidates gather_candidates(const ConvProblem& problem, const std::vector<EngineList>& lists,
                             const CandidateRules& rules, TuningBudget* budget) {
  return CandidateGatherer(problem, lists, rules, budget).gather();
}

std::optional<Engine> find_engine(const std::vector<EngineList>& lists,
                                  const std::function<bool(const std::string&)>& matches) {
  for (const EngineList& list : lists) {
    const std::vector<Candidate> candidates = list.candidates();
    const auto found = std::ranges::find_if(candidates, matches, &Candidate::name);
    if (found != candidates.end()) {
      return found->build();
    }
  }
  return std::nullopt;
}

}  // namespace cnnbench::cuda
