#include "backend/cuda/autotune/engine_search.h"

#include <utility>
#include "backend/cuda/autotune/notes.h"
#include "backend/cuda/autotune/pilot.h"

namespace cnnbench::cuda {
namespace {

std::vector<ConvTrial::Variant> variants_of(const Candidates& candidates) {
  std::vector<ConvTrial::Variant> variants;
  variants.reserve(candidates.entries.size());
  for (const Candidates::Entry& entry : candidates.entries) {
    variants.push_back({entry.engine, true, entry.is_always_timed});
  }
  return variants;
}

}  // namespace

EngineSearch::EngineSearch(const ConvProblem& problem, size_t workspace_limit,
                           const SearchContext& context)
    : problem_(problem), context_(context), rules_{workspace_limit, context.skipped_families} {}

// If all engines so far are wrong or do not run, the search goes on without a budget, and with the
// fallback list.
void EngineSearch::search_plain(TuningBudget& budget) {
  size_t built = 0;
  size_t timed = 0;
  for (TuningBudget* limit = &budget;; limit = nullptr) {
    const Candidates candidates = gather(limit);
    const std::vector<ConvTrial::Variant> variants = variants_of(candidates);
    built += variants.size();
    if (built == 0) {
      throw NoEngine(problem_, candidates.too_large, candidates.last_failure);
    }
    EngineRanking ranking(problem_, variants, context_.streams, context_.idle_stream, limit);
    timed += ranking.engines().size();
    const TimedEngine* winner = first_right(ranking);
    outcome_.was_cut_short = limit != nullptr && budget.was_cut_short();
    conclude(ranking, winner);
    if (winner != nullptr) {
      return;
    }
    if (std::exchange(rules_.needs_fallback, true)) {
      break;
    }
  }
  if (timed == 0) {
    fail(Status::kDevice, "none of the {} engines for the {} would run", built,
         to_string(problem_));
  }
  fail(Status::kDevice,
       "none of the {} engines for the {} agrees with the fp64 reference: the card or its "
       "libraries are faulty",
       timed, to_string(problem_));
}

void EngineSearch::search_fused(TuningBudget& budget, const Engine& plain_winner) {
  plain_name_ = plain_winner.name;
  // The plain winner depends on the limit too, so a fused winner holds only for this limit.
  outcome_.was_limited = workspace_limit() < kMaxWorkspaceLimit;
  std::vector<ConvTrial::Variant> variants = variants_of(gather(&budget));
  outcome_.was_cut_short = budget.was_cut_short();
  if (variants.empty()) {
    return;
  }
  variants.insert(variants.begin(),
                  {.engine = plain_winner, .does_epilogue = false, .is_always_timed = true});
  EngineRanking ranking(problem_, variants, context_.streams, context_.idle_stream, &budget);
  std::vector<TimedEngine>& engines = ranking.engines();
  const auto plain = std::ranges::find_if(
      engines, [](const TimedEngine& timed) { return !timed.variant.does_epilogue; });
  const TimedEngine* winner = nullptr;
  for (auto fused = engines.begin(); fused < plain && plain != engines.end(); ++fused) {
    if (ranking.agree(*fused, *plain)) {
      winner = &*fused;
      break;
    }
    note_wrong(fused->variant.engine);
  }
  outcome_.was_cut_short = budget.was_cut_short();
  conclude(ranking, winner);
}

// The pilot needs to know of the winner so far, since that engine is safe if no other is.
Candidates EngineSearch::gather(TuningBudget* budget) {
  Candidates candidates = gather_candidates(
      problem_, engine_lists(problem_, context_.streams, context_.numerics), rules_, budget);
  outcome_.was_limited = outcome_.was_limited || candidates.too_large > 0;
  if (outcome_.choice.engine) {
    candidates.entries.insert(candidates.entries.begin(), {*outcome_.choice.engine, true, true});
  }
  for (const Candidates::Entry& entry : candidates.entries) {
    candidates.failed.insert(entry.engine.name);
  }
  drop_slow_engines(problem_, candidates.entries, context_.numerics, context_.streams,
                    context_.idle_stream);
  for (const Candidates::Entry& entry : candidates.entries) {
    candidates.failed.erase(entry.engine.name);
  }
  rules_.ruled_out.merge(candidates.failed);
  return candidates;
}

void EngineSearch::conclude(EngineRanking& ranking, const TimedEngine* winner) {
  outcome_.choice = winner != nullptr
                        ? EngineChooser::Choice{winner->variant.engine, winner->timer.seconds()}
                        : EngineChooser::Choice{};
  outcome_.was_disturbed = ranking.was_disturbed() || outcome_.was_disturbed;
  rules_.tried.insert(ranking.tried().begin(), ranking.tried().end());
}

const TimedEngine* EngineSearch::first_right(EngineRanking& ranking) {
  for (TimedEngine& timed : ranking.engines()) {
    // The winner so far has been verified, and against better engines than are left now.
    if (outcome_.choice.engine && outcome_.choice.engine->name == timed.variant.engine.name) {
      return &timed;
    }
    const auto [is_right, disputed_by] = ranking.verify(timed);
    if (is_right && disputed_by != nullptr) {
      note_once(context_.notes,
                fmt::format("{} gave a result that differed from the winner's, which the fp64 "
                            "reference confirmed",
                            family_of(disputed_by->variant.engine.name)),
                fmt::format(", first in the {}.", to_string(problem_)));
    }
    if (is_right) {
      return &timed;
    }
    note_wrong(timed.variant.engine);
  }
  return nullptr;
}

// An engine with 16-bit sums is often too inaccurate, which is not worth a note.
void EngineSearch::note_wrong(const Engine& engine) {
  if (!engine.has_narrow_sums) {
    note_once(context_.notes,
              fmt::format("{} was passed over where its result differed from the right one",
                          family_of(engine.name)),
              fmt::format(", first in the {}.", to_string(problem_)));
  }
}

}  // namespace cnnbench::cuda
