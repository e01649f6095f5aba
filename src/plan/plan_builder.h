#pragma once

#include <string>
#include <vector>

#include "plan/plan.h"

namespace cnnbench {

// Appends tensors and ops to a plan. Both belong to the layer and phase last entered.
class PlanBuilder {
 public:
  explicit PlanBuilder(const Training& training) : plan_{.training = training} {}

  Plan& plan() { return plan_; }
  Dims dims(TensorId id) const { return plan_.dims(id); }

  int add_layer(const std::string& name, const std::string& type);
  void enter(int layer, Phase phase);
  void emit(OpKind kind) { plan_.ops.push_back({std::move(kind), phase_, layer_}); }

  TensorId add(Tensor tensor);
  // The tensor is named LAYER.suffix, or LAYER if the suffix is empty.
  TensorId tensor(const std::string& suffix, Role role, Dims dims, Initial initial = {});
  TensorId gradient_of(TensorId activation);

  // This also registers the parameter for the update. An absent parameter has no gradient.
  TensorId parameter_gradient(TensorId parameter, bool decays);

  // Ends the plan with one update op for each parameter that has a gradient.
  Plan finish();

 private:
  TensorId moment(TensorId parameter, const char* prefix, double initial);

  Plan plan_;
  int layer_ = 0;
  Phase phase_ = Phase::kForward;
  std::vector<op::Update> updates_;
};

}  // namespace cnnbench
