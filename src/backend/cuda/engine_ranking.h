#pragma once

#include "backend/cuda/conv_trial.h"
#include "backend/cuda/graph_timer.h"
#include "backend/cuda/tuning_budget.h"

namespace cnnbench::cuda {

struct TimedEngine {
  ConvTrial::Way way;
  GraphTimer timer;
  std::optional<Outcome> outcome{};
};

// Several engines for one product, timed on the same data.
class EngineRanking {
 public:
  // Times `ways` in order. With a `budget`, it stops when that is spent and one of them has run.
  EngineRanking(const Product& product, const std::vector<ConvTrial::Way>& ways, const Lane& lane,
                cudaStream_t idle_stream, TuningBudget* budget);

  // Fastest first, except that those that cannot be captured come last. Those that would not run,
  // or were hopelessly slow, are left out.
  std::vector<TimedEngine>& engines() { return engines_; }

  // Within the tolerance of `a`. Never where either result holds a NaN.
  bool agree(TimedEngine& a, TimedEngine& b);

  struct Verdict {
    bool is_right;
    const TimedEngine* disputed_by;  // the cross-check engine, if its result differed
  };
  // For a plain product. An engine is right if its whole result agrees with that of an engine of
  // another family. Where they differ, or there is no other, the fp64 reference decides.
  Verdict verify(TimedEngine& engine);

 private:
  void time(const ConvTrial::Way& way);
  void refine(TuningBudget* budget);
  void sort();
  const Outcome& outcome_of(TimedEngine& engine);

  ConvTrial trial_;
  const Lane& lane_;
  cudaStream_t idle_stream_;
  std::optional<bool> is_short_;
  std::vector<TimedEngine> engines_;
};

}  // namespace cnnbench::cuda
