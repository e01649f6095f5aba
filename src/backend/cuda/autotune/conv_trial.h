#pragma once

#include "backend/cuda/autotune/fingerprint.h"
#include "backend/cuda/engines/engine.h"
#include "backend/cuda/runtime/captured_graph.h"
#include "backend/cuda/runtime/scratch.h"

namespace cnnbench::cuda {

// A trial runs a convolution problem on random data in memory of its own, to time engines and
// compare their results.
class ConvTrial {
 public:
  ConvTrial(const ConvProblem& problem, size_t workspace_bytes, const StreamContext& context);

  const ConvProblem& problem() const { return problem_; }

  // A variant is an engine, followed by those of our kernels that the epilogue still needs.
  struct Variant {
    Engine engine;
    bool does_epilogue;
    bool is_always_timed = false;  // even when the budget is spent
  };

  void enqueue(const Variant& variant) const;

  // Launches a captured engine, since that is what a step runs, and fingerprints its results.
  Fingerprints fingerprints_of(const CapturedGraph& graph) const;
  // How far the engine's result may be from a right one, relative to its size.
  double tolerance_for(const Engine& engine) const;

  // Finds the sum in which two fingerprints differ most, and returns the result's elements that it
  // covers.
  std::vector<int64_t> disputed_elements(const Fingerprints& a, const Fingerprints& b) const;
  // Launches a plain problem, and compares `elements` and some random elements with the fp64
  // reference.
  bool matches_reference(const CapturedGraph& graph, const Engine& engine,
                         std::vector<int64_t> elements);

  // See time_slices.h. This overwrites the trial's data, so it comes last.
  bool loses_time_slices(double engine_seconds) const;

 private:
  void clear_result() const;
  gpu::Array result() const { return array(operands_.result(problem_.pass), problem_.result()); }
  gpu::Array array(void* values, const Dims& dims) const;
  bool sums_gradients() const { return problem_.epilogue == Epilogue::kSum; }

  ConvProblem problem_;
  const StreamContext& context_;
  kernels::UniformValues x_values_, w_values_, y_values_;
  // The key is the list of sampled elements.
  std::map<std::vector<int64_t>, std::vector<float>> reference_values_;
  Scratch scratch_;
  Operands operands_{};
  void* unsummed_ = nullptr;
  float* float_bias_ = nullptr;
  gpu::Moments moments_{};
  gpu::Reduction reduction_{};
  float* fingerprint_ = nullptr;
};

}  // namespace cnnbench::cuda
