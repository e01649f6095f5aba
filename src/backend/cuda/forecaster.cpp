#include <map>

#include "backend/cuda/autotuner.h"
#include "backend/cuda/settings.h"
#include "system/shared_library.h"

namespace cnnbench::cuda {
namespace {

class Forecaster : public EngineChooser {
 public:
  Forecaster(const Card& card, const PrepareOptions& options, std::vector<std::string>& notes)
      : target_(describe_to_cudnn(card)), options_(options), notes_(notes) {}

  Choice choose(const Product& product, size_t workspace_limit) override {
    const std::pair key(to_string(product), workspace_limit);
    if (!chosen_.contains(key)) {
      options_.progress("Asking cuDNN about the " + key.first);
      chosen_[key] = {product.is_dense() ? dense_engine(product)
                                         : first_engine(product, workspace_limit)};
    }
    return chosen_[key];
  }

  NormChoice choose(const Norm&, const std::vector<gpu::BlockGroups>& persistent) override {
    return {persistent.empty() ? std::nullopt : std::optional(persistent[0])};
  }

 private:
  // cuBLAS answers only on a real card, where it nearly always wins. cuDNN is the second opinion.
  Engine dense_engine(const Product& product) {
    const std::optional<Engine> second = first_fitting(product, kMaxWorkspaceLimit, false);
    return {"cuBLASLt" + (second ? " or " + second->name : ""), kLeastWorkspaceLimit};
  }

  // An engine that has to be compiled is taken only for want of any other.
  std::optional<Engine> first_engine(const Product& product, size_t workspace_limit) {
    const bool is_plain = product.epilogue == Epilogue::kNone;
    too_large_ = 0;
    std::optional<Engine> engine = first_fitting(product, workspace_limit, false);
    if (!engine && (is_plain || is_worth_compiling(product))) {
      engine = first_fitting(product, workspace_limit, true);
    }
    if (!engine && is_plain) {
      throw NoEngine(product, too_large_);
    }
    return engine;
  }

  std::optional<Engine> first_fitting(const Product& product, size_t workspace_limit,
                                      bool compiles) {
    for (const cudnnBackendHeurMode_t heuristic : kHeuristics) {
      for (const Candidate& candidate :
           cudnn_candidates(product, target_, heuristic, numerics_of(options_))) {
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

  // cuDNN loads what it has compiled into the driver, so without one that work would be in vain.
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
  bool has_driver_ = static_cast<bool>(system::SharedLibrary("libcuda.so.1"));
  int too_large_ = 0;
  std::map<std::pair<std::string, size_t>, Choice> chosen_;
};

}  // namespace

std::unique_ptr<EngineChooser> make_forecaster(const Card& card, const PrepareOptions& options,
                                               std::vector<std::string>& notes) {
  return std::make_unique<Forecaster>(card, options, notes);
}

}  // namespace cnnbench::cuda
