#pragma once

#include <string>
#include <vector>

#include "plan/plan.h"

namespace cnnbench {

// Appends tensors and steps to a plan. Both belong to the layer and phase last entered.
class PlanBuilder {
 public:
  explicit PlanBuilder(const Training& training) : plan_{.training = training} {}

  Plan& plan() { return plan_; }
  Dims dims(TensorId id) const { return plan_.dims(id); }

  int add_layer(const std::string& name, const std::string& type);
  void enter(int layer, Phase phase);
  void emit(Action action) { plan_.steps.push_back({std::move(action), phase_, layer_}); }

  // Called LAYER.suffix, or LAYER alone with no suffix.
  TensorId tensor(const std::string& suffix, Role role, Dims dims, Initial initial = {});
  TensorId gradient_of(TensorId activation);

  // Also enters the parameter for the update. An absent parameter has no gradient.
  TensorId parameter_gradient(TensorId parameter, bool decays);

  // Ends the plan with one update step for each parameter that has a gradient.
  Plan finish();

 private:
  TensorId add(Tensor tensor);
  TensorId moment(TensorId parameter, const char* prefix, double initial);

  Plan plan_;
  int layer_ = 0;
  Phase phase_ = Phase::kForward;
  std::vector<step::Update> updates_;
};

}  // namespace cnnbench
