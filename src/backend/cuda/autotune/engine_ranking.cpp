#include "backend/cuda/autotune/engine_ranking.h"

#include <algorithm>
#include <tuple>

#include "error/error.h"

namespace cnnbench::cuda {
namespace {

// An engine that takes this many times the best time so far is dropped.
constexpr double kHopelessFactor = 10;
// An engine is timed again if its first run or its first sample is within this factor of the best.
constexpr double kContenderFactor = 3;
constexpr size_t kFinalists = 3;
constexpr int kFinalRounds = 2;

size_t max_workspace(const std::vector<ConvTrial::Variant>& variants) {
  size_t bytes = 0;
  for (const ConvTrial::Variant& variant : variants) {
    bytes = std::max(bytes, variant.engine.workspace_bytes);
  }
  return bytes;
}

}  // namespace

EngineRanking::EngineRanking(const ConvProblem& problem,
                             const std::vector<ConvTrial::Variant>& variants,
                             const StreamContext& context, cudaStream_t idle_stream,
                             TuningBudget* budget)
    : trial_(problem, max_workspace(variants), context),
      context_(context),
      idle_stream_(idle_stream) {
  wait_for(context.stream());
  for (const ConvTrial::Variant& variant : variants) {
    if (engines_.empty() || variant.is_always_timed || budget == nullptr || budget->allows()) {
      if (variant.does_epilogue) {
        tried_.insert(variant.engine.name);
      }
      time(variant);
    }
  }
  refine(budget);
}

// Some engines are built and then refuse to run.
void EngineRanking::time(const ConvTrial::Variant& variant) {
  try {
    const auto enqueue = [this, variant] { trial_.enqueue(variant); };
    // An engine with 16-bit sums may still be rejected, so its time does not count as the best.
    const auto best = std::ranges::find(engines_, false, [](const TimedEngine& timed) {
      return timed.variant.engine.has_narrow_sums;
    });
    const double hopeless =
        best != engines_.end() ? kHopelessFactor * best->timer.seconds() : INFINITY;
    const double first_run = time_against(is_short_ ? hopeless : GraphTimer::kShortSeconds, enqueue,
                                          context_.stream(), idle_stream_);
    if (first_run > hopeless) {
      return;
    }
    // All engines get the same number of repeats, since a gradient sum grows with each of them.
    is_short_ = is_short_.value_or(first_run < GraphTimer::kShortSeconds);
    GraphTimer timer(context_.stream(), enqueue, *is_short_);
    timer.measure();
    engines_.push_back({variant, std::move(timer), first_run});
    sort();
  } catch (const Error& error) {
    if (!can_go_on_after(error)) {
      fail(
          error.status(), "{}. It happened in {}, in the {}{}", error.what(), variant.engine.name,
          to_string(trial_.problem()),
          gpu_is_abandoned() ? "; CNNBENCH_SKIP_ENGINES leaves cuDNN's engines out by number" : "");
    }
    wait_for(context_.stream());
  }
}

// The first engines were timed at clocks that had dropped while the plans were built, so all
// contenders are timed again. The finalists then take turns, so that rising clocks favour none.
void EngineRanking::refine(TuningBudget* budget) {
  if (engines_.size() < 2) {
    return;
  }
  const double slowest_contender = kContenderFactor * engines_[0].timer.seconds();
  for (TimedEngine& engine : engines_) {
    if (std::min(engine.first_run_seconds, engine.timer.seconds()) < slowest_contender) {
      engine.timer.measure();
    }
  }
  sort();
  for (int round = 0; round < kFinalRounds && (budget == nullptr || budget->allows()); ++round) {
    for (size_t i = 0; i < std::min(kFinalists, engines_.size()); ++i) {
      engines_[i].timer.measure();
    }
  }
  sort();
}

bool EngineRanking::was_disturbed() const {
  return std::ranges::any_of(engines_, &GraphTimer::lost_time, &TimedEngine::timer) ||
         trial_.loses_time_slices(engines_.empty() ? 0 : engines_[0].timer.seconds());
}

void EngineRanking::sort() {
  std::ranges::stable_sort(engines_, {}, [](const TimedEngine& engine) {
    return std::tuple(!engine.timer.graph().is_graph(), engine.timer.seconds(),
                      !engine.variant.does_epilogue);
  });
}

const Fingerprints& EngineRanking::fingerprints_of(TimedEngine& engine) {
  if (!engine.fingerprints) {
    engine.fingerprints = trial_.fingerprints_of(engine.timer.graph());
  }
  return *engine.fingerprints;
}

bool EngineRanking::agree(TimedEngine& a, TimedEngine& b) {
  return are_alike(fingerprints_of(b), fingerprints_of(a), trial_.tolerance_for(a.variant.engine));
}

// All configurations of one engine share its faults, so the cross-check comes from another family.
// An engine with 16-bit sums is too inaccurate to be the cross-check.
EngineRanking::Verdict EngineRanking::verify(TimedEngine& timed) {
  const Engine& engine = timed.variant.engine;
  const auto cross_check = std::ranges::find_if(engines_, [&](const TimedEngine& other) {
    return family_of(other.variant.engine.name) != family_of(engine.name) &&
           !other.variant.engine.has_narrow_sums;
  });
  const Fingerprints& own = fingerprints_of(timed);
  if (!std::isfinite(length_of(own[0]))) {
    return {false, nullptr};
  }
  if (cross_check != engines_.end() && agree(timed, *cross_check)) {
    return {true, nullptr};
  }
  // If only the stricter limit on 16-bit sums forbids the difference, it is spread over all values,
  // so random elements are enough to judge it.
  if (cross_check == engines_.end() || agree(*cross_check, timed)) {
    return {trial_.matches_reference(timed.timer.graph(), engine, {}), nullptr};
  }
  // The reference takes seconds on the long sums of a wgrad, and 16-bit sums are the likely cause.
  return {
      !engine.has_narrow_sums &&
          trial_.matches_reference(timed.timer.graph(), engine,
                                   trial_.disputed_elements(own, fingerprints_of(*cross_check))),
      &*cross_check};
}

}  // namespace cnnbench::cuda
