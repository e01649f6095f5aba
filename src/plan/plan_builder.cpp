#include "plan/plan_builder.h"

namespace cnnbench {

int PlanBuilder::add_layer(const std::string& name, const std::string& type) {
  plan_.layers.push_back({name, type});
  return static_cast<int>(plan_.layers.size()) - 1;
}

void PlanBuilder::enter(int layer, Phase phase) {
  layer_ = layer;
  phase_ = phase;
}

TensorId PlanBuilder::add(Tensor tensor) {
  plan_.tensors.push_back(std::move(tensor));
  return plan_.tensor_count() - 1;
}

TensorId PlanBuilder::tensor(const std::string& suffix, Role role, Dims dims, Initial initial) {
  const std::string& layer = plan_.layers[layer_].name;
  return add({suffix.empty() ? layer : layer + "." + suffix, role, dims, std::move(initial)});
}

TensorId PlanBuilder::gradient_of(TensorId activation) {
  return add({"grad." + plan_.tensors[activation].name, Role::kGradient, dims(activation)});
}

TensorId PlanBuilder::parameter_gradient(TensorId parameter, bool decays) {
  if (parameter == kNoTensor) {
    return kNoTensor;
  }
  const std::string name = "grad." + plan_.tensors[parameter].name;
  const TensorId gradient = add({name, Role::kParameterGradient, dims(parameter), {}, parameter});
  updates_.push_back({parameter, gradient, kNoTensor, kNoTensor, decays});
  return gradient;
}

TensorId PlanBuilder::moment(TensorId parameter, const char* prefix, double initial) {
  const std::string name = prefix + plan_.tensors[parameter].name;
  return add({name, Role::kState, dims(parameter), {.constant = initial}, parameter});
}

Plan PlanBuilder::finish() {
  const UpdateMethod optimizer = plan_.training.optimizer.method;
  enter(add_layer("update", "update"), Phase::kUpdate);
  for (op::Update& update : updates_) {
    if (optimizer != UpdateMethod::kSgd) {
      update.first_moment = moment(update.parameter, "first_moment.", 0);
    }
    if (optimizer == UpdateMethod::kRmsProp || optimizer == UpdateMethod::kAdam) {
      const double initial = optimizer == UpdateMethod::kRmsProp ? 1 : 0;
      update.second_moment = moment(update.parameter, "second_moment.", initial);
    }
    emit(update);
  }
  return std::move(plan_);
}

}  // namespace cnnbench
