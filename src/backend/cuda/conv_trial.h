#pragma once

#include "backend/cuda/engine.h"
#include "backend/cuda/fingerprint.h"
#include "backend/cuda/replay.h"
#include "backend/cuda/scratch.h"

namespace cnnbench::cuda {

// A product on random data in memory of its own, for timing engines and comparing their results.
class ConvTrial {
 public:
  ConvTrial(const Product& product, size_t workspace_bytes, const Lane& lane);

  const Product& product() const { return product_; }

  // An engine, and after it those of our kernels that the product still needs.
  struct Way {
    Engine engine;
    bool does_epilogue;
  };

  void enqueue(const Way& way) const;

  // Launches a captured engine, since that is what a step runs, and fingerprints its results.
  Outcome outcome_of(const Replay& replay) const;
  // How far the engine's result may be from a right one, relative to its size.
  double tolerance_for(const Engine& engine) const;

  // The elements of the result behind the sum in which two fingerprints differ most.
  std::vector<int64_t> disputed_elements(const Outcome& a, const Outcome& b) const;
  // Launches a plain product, and compares these and some seeded elements with the fp64 reference.
  bool matches_reference(const Replay& replay, const Engine& engine,
                         std::vector<int64_t> elements) const;

 private:
  void clear_result() const;
  gpu::Array result() const { return array(operands_.result(product_.pass), product_.result()); }
  gpu::Array array(void* values, const Dims& dims) const;
  gpu::Images images(const Dims& dims) const;
  bool sums_gradients() const { return product_.epilogue == Epilogue::kSum; }

  Product product_;
  const Lane& lane_;
  kernels::UniformValues x_values_, w_values_, y_values_;
  Scratch scratch_;
  Operands operands_{};
  void* unsummed_ = nullptr;
  float* float_bias_ = nullptr;
  gpu::Moments moments_{};
  gpu::Reduction reduction_{};
  float* fingerprint_ = nullptr;
};

}  // namespace cnnbench::cuda
