#include "backend/cuda/engine_ranking.h"

#include <algorithm>
#include <tuple>

#include "error/error.h"

namespace cnnbench::cuda {
namespace {

// An engine whose first run takes this many times the best time so far is never run again.
constexpr double kHopelessFactor = 10;
// An engine within this factor of the best is timed a second time.
constexpr double kContenderFactor = 3;
constexpr size_t kFinalists = 3;
constexpr int kFinalRounds = 2;

size_t max_workspace(const std::vector<ConvTrial::Way>& ways) {
  size_t bytes = 0;
  for (const ConvTrial::Way& way : ways) {
    bytes = std::max(bytes, way.engine.workspace_bytes);
  }
  return bytes;
}

}  // namespace

EngineRanking::EngineRanking(const Product& product, const std::vector<ConvTrial::Way>& ways,
                             const Lane& lane, cudaStream_t idle_stream, TuningBudget* budget)
    : trial_(product, max_workspace(ways), lane), lane_(lane), idle_stream_(idle_stream) {
  wait_for(lane.stream());
  for (const ConvTrial::Way& way : ways) {
    if (engines_.empty() || budget == nullptr || budget->allows()) {
      time(way);
    }
  }
  refine(budget);
}

// Some engines are built and then refuse to run.
void EngineRanking::time(const ConvTrial::Way& way) {
  try {
    const auto enqueue = [this, way] { trial_.enqueue(way); };
    const double first_run = time_first_run(enqueue, lane_.stream(), idle_stream_);
    if (!engines_.empty() && first_run > kHopelessFactor * engines_[0].timer.seconds()) {
      return;
    }
    // All engines get the same number of repeats, since a gradient sum grows with each of them.
    is_short_ = is_short_.value_or(GraphTimer::is_short(first_run));
    GraphTimer timer(lane_.stream(), enqueue, *is_short_);
    timer.measure();
    engines_.push_back({way, std::move(timer)});
    sort();
  } catch (const Error& error) {
    if (!can_go_on_after(error)) {
      fail(
          error.status(), "{}. It happened in {}, in the {}{}", error.what(), way.engine.name,
          to_string(trial_.product()),
          gpu_is_abandoned() ? "; CNNBENCH_SKIP_ENGINES leaves cuDNN's engines out by number" : "");
    }
    wait_for(lane_.stream());
  }
}

// The first engines were timed on clocks that had dropped while the plans were built, so all
// contenders are timed again. The finalists then take turns, so that rising clocks favour none.
void EngineRanking::refine(TuningBudget* budget) {
  if (engines_.size() < 2) {
    return;
  }
  const double slowest_contender = kContenderFactor * engines_[0].timer.seconds();
  for (TimedEngine& engine : engines_) {
    if (engine.timer.seconds() < slowest_contender) {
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

void EngineRanking::sort() {
  std::ranges::stable_sort(engines_, {}, [](const TimedEngine& engine) {
    return std::tuple(!engine.timer.replay().is_graph(), engine.timer.seconds(),
                      !engine.way.does_epilogue);
  });
}

const Outcome& EngineRanking::outcome_of(TimedEngine& engine) {
  if (!engine.outcome) {
    engine.outcome = trial_.outcome_of(engine.timer.replay());
  }
  return *engine.outcome;
}

bool EngineRanking::agree(TimedEngine& a, TimedEngine& b) {
  return are_alike(outcome_of(b), outcome_of(a), trial_.tolerance_for(a.way.engine));
}

// Settings of one engine share its faults, and an engine with 16-bit sums cannot vouch for another.
EngineRanking::Verdict EngineRanking::verify(TimedEngine& timed) {
  const Engine& engine = timed.way.engine;
  const auto cross_check = std::ranges::find_if(engines_, [&](const TimedEngine& other) {
    return family_of(other.way.engine.name) != family_of(engine.name) &&
           !other.way.engine.has_narrow_sums;
  });
  const bool is_alone = cross_check == engines_.end();
  const bool is_disputed = !is_alone && !agree(timed, *cross_check);
  if (!is_alone && !is_disputed && !engine.has_narrow_sums) {
    return {true, nullptr};
  }
  const Outcome& own = outcome_of(timed);
  const bool is_right =
      std::isfinite(length_of(own[0])) &&
      trial_.matches_reference(timed.timer.replay(), engine,
                               is_disputed ? trial_.disputed_elements(own, outcome_of(*cross_check))
                                           : std::vector<int64_t>());
  return {is_right, is_disputed ? &*cross_check : nullptr};
}

}  // namespace cnnbench::cuda
