#pragma once

#include <functional>
#include <optional>

#include "backend/cards.h"
#include "backend/cuda/engines/conv_problem.h"
#include "backend/cuda/engines/descriptor.h"
#include "backend/cuda/runtime/libraries.h"
#include "error/error.h"

namespace cnnbench::cuda {

// An engine is one library implementation of a convolution problem.
struct Engine {
  // The name is the library and the engine's number, then any settings in brackets. It is the same
  // in every run.
  std::string name;
  size_t workspace_bytes = 0;
  std::function<void(const Operands&, const StreamContext&)> run{};
  // The engine may add partial sums in 16 bits, which is often accurate enough but has to be
  // checked.
  bool has_narrow_sums = false;
  // This is set only if the engine was compiled at run time. load_cudnn_plan takes its result.
  std::function<std::string()> serialize{};
};

// An engine's family is its name without its settings.
inline std::string family_of(const std::string& name) {
  return name.substr(0, name.find(" ("));
}

// A candidate is an engine that is known by name but not yet built. Building can take a second.
struct Candidate {
  std::string name;
  bool compiles = false;  // whether building compiles code at run time
  // Returns nothing if the library rejects the engine after all.
  std::function<std::optional<Engine>()> build;
  // Returns the workspace that cuDNN expects the engine to need, without building it. This needs
  // cuDNN 9.8, as planning for a described card does.
  std::function<size_t()> expected_workspace_bytes{};
};

// The card that cuDNN is to plan for: a real one, or one that is only described.
struct CudnnTarget {
  cudnnHandle_t handle = nullptr;
  std::optional<Descriptor> description{};
};
CudnnTarget describe_to_cudnn(const Card& card);

// Which numerical behaviour an engine may have, beyond what its precision allows.
struct Numerics {
  bool deterministic = false;
  bool narrow_sums = true;  // in 16-bit precisions; see Engine::has_narrow_sums
};

// Returns the engines that respect the problem's precision, the most promising first.
std::vector<Candidate> cudnn_candidates(const ConvProblem& problem, const CudnnTarget& target,
                                        cudnnBackendHeurMode_t heuristic, Numerics numerics);
// Rebuilds an engine from the result of Engine::serialize, without compiling. Returns nothing if
// cuDNN refuses it.
std::optional<Engine> load_cudnn_plan(const ConvProblem& problem, const CudnnTarget& target,
                                      const std::string& name, const std::string& serialized);
// Returns no candidates if the problem is not a GEMM, or if cuBLASLt lacks its epilogue.
std::vector<Candidate> cublas_candidates(const ConvProblem& problem, const StreamContext& context);

// cuBLAS recommends this much workspace on Hopper. Every plan leaves room for it.
constexpr size_t kMinWorkspaceLimit = size_t{32} << 20;
constexpr size_t kMaxWorkspaceLimit = size_t{4} << 30;

class NoEngine : public Unsupported {
 public:
  // `too_large` counts the engines whose workspace did not fit. `cause` is a library's own error
  // message, if there was one.
  NoEngine(const ConvProblem& problem, int too_large, const std::string& cause = "")
      : Unsupported(
            too_large > 0 ? Status::kOutOfMemory : Status::kDevice,
            fmt::format("cuDNN has no engine for the {} {}{}", to_string(problem),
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
  bool has_shortcut;         // a residual input, or its gradient in the backward pass
  bool pdl;                  // see gpu::Queue
  int norms = 1;             // two where a pair of batch norms shares one gradient
  bool small_blocks = true;  // whether to try each of gpu::kBlocksPerSm
};

// A chooser decides the engine of each convolution problem of a plan, and the launches of each
// batch norm.
class EngineChooser {
 public:
  virtual ~EngineChooser() = default;

  struct Choice {
    // The engine is absent only for a problem with an epilogue. The plain problem and our own
    // kernel then do the work.
    std::optional<Engine> engine;
    double seconds = 0;  // zero where nothing was timed
  };
  // Announces a problem that `choose` will be asked about, so that the chooser can plan its time.
  virtual void expect(const ConvProblem& /*problem*/, size_t /*workspace_limit*/) {}
  // Makes the choices for all that was announced.
  virtual void choose_expected() {}
  // Throws NoEngine if no engine can run a plain problem.
  virtual Choice choose(const ConvProblem& problem, size_t workspace_limit) = 0;

  struct NormChoice {
    std::optional<gpu::BlockGroups> persistent;  // absent for two launches
    int blocks_per_sm = 1;                       // the grid size of those two launches
    // The cost of the per-channel sums: the total time minus that of the second of two launches.
    double sum_seconds = 0;
    bool operator==(const NormChoice&) const = default;
  };
  virtual NormChoice choose(const Norm& norm, const std::vector<gpu::BlockGroups>& persistent) = 0;
};

}  // namespace cnnbench::cuda
