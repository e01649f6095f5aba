#pragma once

#include <functional>
#include <span>
#include <vector>

#include "plan/plan.h"

namespace cnnbench::reference {

using Values = std::vector<double>;

// Runs steps in fp64 with plain loops, on tensors in logical order. It shares no arithmetic with
// the other back ends, so that it can judge them.
class Evaluator {
 public:
  explicit Evaluator(const Plan& plan) : plan_(plan), values_(plan.tensors.size()) {}

  Values& operator[](TensorId id) { return values_[id]; }

  // The number of the training step, which decides the learning rate, batch and masks, and
  // how many updates came before it.
  int64_t step_number = 0;
  int64_t updates_done = 0;

  // Reads the action's inputs and sets its outputs. An update may be given any part of its tensors.
  void run(const Action& action);

 private:
  Values& fresh(TensorId id) { return values_[id] = Values(plan_.dims(id).size()); }

  void evaluate(const step::Convolution& s);
  void evaluate(const step::Bias& s);
  void evaluate(const step::BiasGradient& s);
  void evaluate(const step::Statistics& s);
  void evaluate(const step::Normalize& s);
  void evaluate(const step::NormalizeGradient& s);
  void evaluate(const step::Activate& s);
  void evaluate(const step::ActivateGradient& s);
  void evaluate(const step::Add& s);
  void evaluate(const step::Pool& s);
  void evaluate(const step::PoolGradient& s);
  void evaluate(const step::Gather& s);
  void evaluate(const step::Dropout& s);
  void evaluate(const step::DropoutGradient& s);
  void evaluate(const step::Lrn& s);
  void evaluate(const step::LrnGradient& s);
  void evaluate(const step::Loss& s);
  void evaluate(const step::LoadBatch& s);
  void evaluate(const step::SquaredError& s);
  void evaluate(const step::TiedGradient& s);
  void evaluate(const step::Update& s);

  const Plan& plan_;
  std::vector<Values> values_;
};

// These elements of a product's result, summed in fp64 from a device's own operands.
Values sample(const Plan& plan, const step::Convolution& s,
              const std::function<const float*(TensorId)>& operand,
              std::span<const int64_t> elements);

}  // namespace cnnbench::reference
