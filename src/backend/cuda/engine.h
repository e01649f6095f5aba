#pragma once

#include <array>
#include <functional>
#include <optional>

#include "backend/cards.h"
#include "backend/cuda/descriptor.h"
#include "backend/cuda/libraries.h"
#include "backend/cuda/product.h"
#include "backend/unsupported.h"

namespace cnnbench::cuda {

// One way to compute a product.
struct Engine {
  // "library number", then any settings in brackets. It is the same in every run.
  std::string name;
  size_t workspace_bytes = 0;
  std::function<void(const Operands&, const Lane&)> run{};
  // It may add partial sums in 16 bits, which is often accurate enough but has to be checked.
  bool has_narrow_sums = false;
  // Present where the engine was compiled at run time. load_cudnn_plan takes what it returns.
  std::function<std::string()> serialize{};
};

// An engine's name without its settings.
inline std::string family_of(const std::string& name) {
  return name.substr(0, name.find(" ("));
}

// An engine that is known by name and not yet built, which can take a second.
struct Candidate {
  std::string name;
  bool compiles = false;  // at run time
  // Empty where the library turns it down after all.
  std::function<std::optional<Engine>()> build;
};

// Compiling an engine takes about two seconds. So one is tried for each product, and only for a
// product of many multiplications, unless there is no other engine.
inline bool is_worth_compiling(const Product& product) {
  return product.terms() * product.result().size() >= 50'000'000;
}

// The card that cuDNN is to plan for: a real one, or one that is only described.
struct CudnnTarget {
  cudnnHandle_t handle = nullptr;
  std::optional<Descriptor> description{};
};
CudnnTarget describe_to_cudnn(const Card& card);

// cuDNN's lists of engines, in the order in which to ask for them.
inline constexpr std::array kHeuristics = {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_B,
                                           CUDNN_HEUR_MODE_FALLBACK};

// Which numerical behaviour an engine may have, beyond what its precision allows.
struct Numerics {
  bool deterministic = false;
  bool narrow_sums = true;  // in 16-bit precisions; see Engine::has_narrow_sums
};

// The most promising first, and only those that keep to the product's precision.
std::vector<Candidate> cudnn_candidates(const Product& product, const CudnnTarget& target,
                                        cudnnBackendHeurMode_t heuristic, Numerics numerics);
// An engine from what Engine::serialize returned, without compiling. Empty if cuDNN refuses it.
std::optional<Engine> load_cudnn_plan(const Product& product, const CudnnTarget& target,
                                      const std::string& name, const std::string& serialized);
// None where the product is no plain matrix product.
std::vector<Candidate> cublas_candidates(const Product& product, const Lane& lane);

// What cuBLAS asks for on Hopper. Every plan leaves room for a workspace of this size.
constexpr size_t kLeastWorkspaceLimit = size_t{32} << 20;
constexpr size_t kMaxWorkspaceLimit = size_t{4} << 30;

class NoEngine : public Unsupported {
 public:
  // `too_large` counts the engines that were passed over for their workspace. `cause` is a
  // library's own complaint, if it made one.
  NoEngine(const Product& product, int too_large, const std::string& cause = "")
      : Unsupported(
            too_large > 0 ? Status::kOutOfMemory : Status::kDevice,
            fmt::format("cuDNN has no engine for the {} {}{}", to_string(product),
                        too_large > 0 ? "whose workspace fits: use a smaller --batch_size"
                                      : "on this card: ",
                        too_large > 0 ? "" : (cause.empty() ? "try another --precision" : cause))) {
  }
};

// One pass of a batch norm.
struct Norm {
  gpu::Images images;
  Precision precision;
  bool is_gradient;
  bool has_shortcut;         // a residual, or on the way back its gradient
  bool overlaps;             // see gpu::Queue
  int norms = 1;             // two where a pair of batch norms shares one gradient
  bool small_blocks = true;  // whether to try each of gpu::kBlocksPerSm
};

// Decides the engine of each product of a plan, and the launches of each batch norm.
class EngineChooser {
 public:
  virtual ~EngineChooser() = default;

  struct Choice {
    // Absent only for an epilogue, where the plain product and our own kernel are to do it.
    std::optional<Engine> engine;
    double seconds = 0;  // zero where nothing was timed
  };
  // Tells the chooser of a product that it will be asked about, so that it can plan its time.
  virtual void expect(const Product& /*product*/, size_t /*workspace_limit*/) {}
  // Throws NoEngine where none can do a plain product.
  virtual Choice choose(const Product& product, size_t workspace_limit) = 0;

  struct NormChoice {
    std::optional<gpu::BlockGroups> persistent;  // absent for two launches
    int blocks_per_sm = 1;                       // of those two
    // What the sums cost: the whole, less the second of two launches.
    double sum_seconds = 0;
    bool operator==(const NormChoice&) const = default;
  };
  virtual NormChoice choose(const Norm& norm, const std::vector<gpu::BlockGroups>& persistent) = 0;
};

}  // namespace cnnbench::cuda
