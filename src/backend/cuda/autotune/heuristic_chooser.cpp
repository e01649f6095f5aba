#include <algorithm>
#include <map>

#include "backend/cuda/autotune/autotuner.h"
#include "backend/cuda/autotune/candidates.h"
#include "backend/cuda/ops/settings.h"

namespace cnnbench::cuda {
namespace {

class HeuristicChooser : public EngineChooser {
 public:
  HeuristicChooser(const Card& card, const PrepareOptions& options)
      : target_(describe_to_cudnn(card)), options_(options) {}

  Choice choose(const ConvProblem& problem, size_t workspace_limit) override {
    const std::pair key(to_string(problem), workspace_limit);
    if (!chosen_.contains(key)) {
      options_.progress("Asking cuDNN about the " + key.first);
      chosen_[key] = {problem.is_dense() ? dense_engine(problem)
                                         : first_engine(problem, workspace_limit)};
    }
    return chosen_[key];
  }

  NormChoice choose(const Norm&, const std::vector<gpu::BlockGroups>& persistent) override {
    return {persistent.empty() ? std::nullopt : std::optional(persistent[0])};
  }

 private:
  // cuBLAS nearly always wins on a dense layer, but can be asked only on a real card. cuDNN's
  // engine is named as the alternative.
  Engine dense_engine(const ConvProblem& problem) {
    const std::optional<Engine> second = first_fitting(problem, kMaxWorkspaceLimit);
    return {"cuBLASLt" + (second ? " or " + second->name : ""), kMinWorkspaceLimit};
  }

  std::optional<Engine> first_engine(const ConvProblem& problem, size_t workspace_limit) {
    too_large_ = 0;
    const std::optional<Engine> engine = first_fitting(problem, workspace_limit);
    if (!engine && problem.is_plain()) {
      throw NoEngine(problem, too_large_);
    }
    return engine;
  }

  // Compiling an engine needs a driver and takes a second, so cuDNN's word is taken for it.
  std::optional<Engine> first_fitting(const ConvProblem& problem, size_t workspace_limit) {
    for (const EngineList& list : cudnn_lists(problem, target_, numerics_of(options_))) {
      for (const Candidate& candidate : list.candidates()) {
        std::optional<Engine> engine =
            candidate.compiles ? Engine{candidate.name, candidate.expected_workspace_bytes()}
                               : candidate.build();
        if (engine && engine->workspace_bytes <= workspace_limit) {
          return engine;
        }
        too_large_ += engine ? 1 : 0;
      }
    }
    return std::nullopt;
  }

  CudnnTarget target_;
  const PrepareOptions& options_;
  int too_large_ = 0;
  std::map<std::pair<std::string, size_t>, Choice> chosen_;
};

}  // namespace

std::unique_ptr<EngineChooser> make_heuristic_chooser(const Card& card,
                                                      const PrepareOptions& options) {
  return std::make_unique<HeuristicChooser>(card, options);
}

}  // namespace cnnbench::cuda
