#pragma once

#include <set>
#include "backend/cuda/autotune/conv_trial.h"
#include "backend/cuda/autotune/graph_timer.h"
#include "backend/cuda/autotune/tuning_budget.h"

namespace cnnbench::cuda {

struct TimedEngine {
  ConvTrial::Variant variant;
  GraphTimer timer;
  double first_run_seconds;
  std::optional<Fingerprints> fingerprints{};
};

// This class times several engines for one convolution problem on the same data.
class EngineRanking {
 public:
  // Times `variants` in order. With a `budget`, it leaves the optional ones out once the budget is
  // spent and at least one variant has run.
  EngineRanking(const ConvProblem& problem, const std::vector<ConvTrial::Variant>& variants,
                const StreamContext& context, cudaStream_t idle_stream, TuningBudget* budget);

  // The fastest engine comes first, but engines that cannot be captured in a graph come last.
  // Engines that failed to run or were far too slow are left out.
  std::vector<TimedEngine>& engines() { return engines_; }

  // The names of all engines for the problem itself that were run, including those left out.
  const std::set<std::string>& tried() const { return tried_; }

  // Whether the two results agree within the tolerance of `a`. A NaN never agrees.
  bool agree(TimedEngine& a, TimedEngine& b);

  struct Verdict {
    bool is_right;
    const TimedEngine* disputed_by;  // the cross-check engine, if its result differed
  };
  // Checks an engine for a plain problem. The engine is right if its whole result agrees with that
  // of an engine of another family. If they differ, or there is no other family, the fp64 reference
  // decides.
  Verdict verify(TimedEngine& engine);

  // Whether the card lost time to other work. No result can be compared after this call.
  bool was_disturbed() const;

 private:
  void time(const ConvTrial::Variant& variant);
  void refine(TuningBudget* budget);
  void sort();
  const Fingerprints& fingerprints_of(TimedEngine& engine);

  ConvTrial trial_;
  const StreamContext& context_;
  cudaStream_t idle_stream_;
  std::optional<bool> is_short_;
  std::vector<TimedEngine> engines_;
  std::set<std::string> tried_;
};

}  // namespace cnnbench::cuda
