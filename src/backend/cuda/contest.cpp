#include "backend/cuda/contest.h"

#include <algorithm>

#include "error/error.h"

namespace cnnbench::cuda {
namespace {

constexpr double kHopelessFactor = 3;
constexpr size_t kFinalists = 3;
constexpr int kFinalRounds = 2;

size_t most_workspace(const std::vector<Trial::Way>& ways) {
  size_t bytes = 0;
  for (const Trial::Way& way : ways) {
    bytes = std::max(bytes, way.engine.workspace_bytes);
  }
  return bytes;
}

}  // namespace

Contest::Contest(const Product& product, const std::vector<Trial::Way>& ways, const Lane& lane)
    : trial_(product, most_workspace(ways), lane) {
  for (const Trial::Way& way : ways) {
    enter(way, lane);
  }
  sort();
  // The first were timed on clocks that had dropped while the plans were built.
  const double hopeless = runners_.empty() ? 0 : kHopelessFactor * runners_[0].timer.seconds();
  for (Runner& runner : runners_) {
    if (runner.timer.seconds() < hopeless) {
      runner.timer.measure();
    }
  }
  sort();
  // In turns, so that clocks that are still rising favour none of them.
  const size_t finalists = std::min(kFinalists, runners_.size());
  for (size_t i = 0; i < kFinalRounds * finalists; ++i) {
    runners_[i % finalists].timer.measure();
  }
  sort();
}

// Some engines are built and then refuse to run.
void Contest::enter(const Trial::Way& way, const Lane& lane) {
  try {
    runners_.push_back({way, Trial::Timer(trial_, way)});
  } catch (const Error& error) {
    if (!can_go_on_after(error)) {
      fail(
          error.status(), "{}. It happened in {}, in the {}{}", error.what(), way.engine.name,
          to_string(trial_.product()),
          gpu_is_abandoned() ? "; CNNBENCH_SKIP_ENGINES leaves cuDNN's engines out by number" : "");
    }
    wait_for(lane.stream());
  }
}

void Contest::sort() {
  std::ranges::stable_sort(runners_, {}, [](const Runner& runner) {
    return std::pair(!runner.timer.replay().is_graph(), runner.timer.seconds());
  });
}

bool Contest::agree(Runner& a, Runner& b) {
  for (Runner* runner : {&a, &b}) {
    if (!runner->outcome) {
      runner->outcome = trial_.outcome_of(runner->timer);
    }
  }
  return trial_.agree(*a.outcome, *b.outcome);
}

bool Contest::is_confirmed(Runner& runner) {
  const auto is_kin = [&](const Runner& other) {
    return family_of(other.way.engine.name) == family_of(runner.way.engine.name);
  };
  const bool all_are_kin = std::ranges::all_of(runners_, is_kin);
  return std::ranges::any_of(runners_, [&](Runner& other) {
    const bool is_witness =
        all_are_kin ? &other != &runner || runners_.size() == 1 : !is_kin(other);
    return is_witness && agree(runner, other);
  });
}

}  // namespace cnnbench::cuda
