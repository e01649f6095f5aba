#pragma once

#include <functional>
#include <span>
#include <vector>

#include "plan/plan.h"

namespace cnnbench::reference {

using Values = std::vector<double>;

// The evaluator runs ops in fp64 with plain loops, on tensors in logical order. It shares only
// the formulas of kernels/activations.h with the other back ends, so that it can judge them.
class Evaluator {
 public:
  explicit Evaluator(const Plan& plan) : plan_(plan), values_(plan.tensors.size()) {}

  Values& operator[](TensorId id) { return values_[id]; }

  Values& fresh(TensorId id) { return values_[id] = Values(plan_.dims(id).size()); }

  // The number of the training step, which decides the learning rate, batch and masks, and
  // how many updates came before it.
  int64_t step_number = 0;
  int64_t updates_done = 0;
  const uint8_t* streamed_batch = nullptr;

  // Reads the op's inputs and sets its outputs. An update may be given any part of its tensors.
  void run(const OpKind& action);

 private:
  // elementwise.cpp has the other ops.
  void evaluate(const op::Convolution& s);
  void evaluate(const op::Bias& s);
  void evaluate(const op::BiasGradient& s);
  void evaluate(const op::Statistics& s);
  void evaluate(const op::Normalize& s);
  void evaluate(const op::NormalizeGradient& s);
  void evaluate(const op::LayerNorm& s);
  void evaluate(const op::LayerNormGradient& s);
  void evaluate(const op::GroupNorm& s);
  void evaluate(const op::GroupNormGradient& s);
  void evaluate(const op::Pool& s);
  void evaluate(const op::PoolGradient& s);
  void evaluate(const op::Lrn& s);
  void evaluate(const op::LrnGradient& s);
  void evaluate(const op::Loss& s);
  void evaluate(const op::SquaredError& s);
  void evaluate(const op::Update& s);

  double& start_loss(TensorId loss, TensorId earlier);
  void scale_channels(TensorId x, TensorId gamma, TensorId result);
  void evaluate_layer_scale(const op::NormalizeGradient& s);

  const Plan& plan_;
  std::vector<Values> values_;
};

// Computes the given elements of a convolution's result in fp64, from a device's own operands.
Values sample(const Plan& plan, const op::Convolution& s,
              const std::function<const float*(TensorId)>& operand,
              std::span<const int64_t> elements);

}  // namespace cnnbench::reference
