#include <algorithm>
#include <map>

#include "backend/cuda/autotune/autotuner.h"
#include "backend/cuda/ops/settings.h"
#include "os/shared_library.h"
#include "os/system.h"

namespace cnnbench::cuda {
namespace {

class HeuristicChooser : public EngineChooser {
 public:
  HeuristicChooser(const Card& card, const PrepareOptions& options, std::vector<std::string>& notes)
      : target_(describe_to_cudnn(card)), options_(options), notes_(notes) {}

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
    const std::optional<Engine> second = first_fitting(problem, kMaxWorkspaceLimit, false);
    return {"cuBLASLt" + (second ? " or " + second->name : ""), kMinWorkspaceLimit};
  }

  // An engine that has to be compiled is taken only if there is no other.
  std::optional<Engine> first_engine(const ConvProblem& problem, size_t workspace_limit) {
    const bool is_plain = problem.epilogue == Epilogue::kNone;
    too_large_ = 0;
    std::optional<Engine> engine = first_fitting(problem, workspace_limit, false);
    if (!engine && (is_plain || is_worth_compiling(problem))) {
      engine = first_fitting(problem, workspace_limit, true);
    }
    if (!engine && is_plain) {
      throw NoEngine(problem, too_large_);
    }
    return engine;
  }

  std::optional<Engine> first_fitting(const ConvProblem& problem, size_t workspace_limit,
                                      bool compiles) {
    for (const cudnnBackendHeurMode_t heuristic : kHeuristics) {
      for (const Candidate& candidate :
           cudnn_candidates(problem, target_, heuristic, numerics_of(options_))) {
        if (candidate.compiles != compiles || (compiles && !may_compile())) {
          continue;
        }
        std::optional<Engine> engine = candidate.build();
        if (engine && engine->workspace_bytes <= workspace_limit) {
          return engine;
        }
        too_large_ += engine ? 1 : 0;
      }
    }
    return std::nullopt;
  }

  // cuDNN loads a compiled engine into the driver, so compiling is pointless without a driver.
  bool may_compile() {
    const std::string note =
        "Engines that cuDNN compiles at run time cannot be planned without an NVIDIA driver, so a "
        "real run may fuse more.";
    if (!has_driver_ && std::ranges::count(notes_, note) == 0) {
      notes_.push_back(note);
    }
    return has_driver_;
  }

  CudnnTarget target_;
  const PrepareOptions& options_;
  std::vector<std::string>& notes_;
  bool has_driver_ = static_cast<bool>(os::SharedLibrary(os::cuda_driver_library()));
  int too_large_ = 0;
  std::map<std::pair<std::string, size_t>, Choice> chosen_;
};

}  // namespace

std::unique_ptr<EngineChooser> make_heuristic_chooser(const Card& card,
                                                      const PrepareOptions& options,
                                                      std::vector<std::string>& notes) {
  return std::make_unique<HeuristicChooser>(card, options, notes);
}

}  // namespace cnnbench::cuda
