#include "plan/step.h"

#include <array>

namespace cnnbench {
namespace {

struct Signature {
  const char* name;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
};

Signature signature(const step::Convolution& s) {
  switch (s.pass) {
    case Pass::kForward:
      return {"product", {s.x, s.w}, {s.y}};
    case Pass::kDataGradient:
      return {"data_gradient", {s.y, s.w}, {s.x}};
    case Pass::kWeightGradient:
      break;
  }
  return {"weight_gradient", {s.x, s.y}, {s.w}};
}

Signature signature(const step::Bias& s) {
  return {"bias", {s.x, s.bias}, {s.y}};
}

Signature signature(const step::BiasGradient& s) {
  return {"bias_gradient", {s.dy}, {s.dbias}};
}

Signature signature(const step::Statistics& s) {
  return {"statistics",
          {s.x, s.running_mean, s.running_variance},
          {s.mean, s.variance, s.running_mean, s.running_variance}};
}

Signature signature(const step::Normalize& s) {
  return {"normalize", {s.x, s.mean, s.variance, s.gamma, s.beta}, {s.y}};
}

Signature signature(const step::NormalizeGradient& s) {
  return {
      "normalize_gradient", {s.dy, s.x, s.mean, s.variance, s.gamma}, {s.dx, s.dgamma, s.dbeta}};
}

Signature signature(const step::Activate& s) {
  constexpr std::array kNames = {"relu", "relu6", "sigmoid"};
  return {kNames[static_cast<int>(s.function)], {s.x}, {s.y}};
}

Signature signature(const step::ActivateGradient& s) {
  constexpr std::array kNames = {"relu_gradient", "relu6_gradient", "sigmoid_gradient"};
  return {kNames[static_cast<int>(s.function)], {s.dy, s.y}, {s.dx}};
}

Signature signature(const step::Add& s) {
  return {"add", {s.a, s.b}, {s.y}};
}

Signature signature(const step::Pool& s) {
  return {"pool", {s.x}, {s.y}};
}

Signature signature(const step::PoolGradient& s) {
  return {"pool_gradient", {s.dy, s.window.pooling == Pooling::kMax ? s.x : kNoTensor}, {s.dx}};
}

Signature signature(const step::Gather& s) {
  Signature gather{"gather", {}, {s.y}};
  for (const step::Gather::Part& part : s.parts) {
    gather.inputs.push_back(part.x);
  }
  return gather;
}

Signature signature(const step::Dropout& s) {
  return {"dropout", {s.x}, {s.mask, s.y}};
}

Signature signature(const step::DropoutGradient& s) {
  return {"dropout_gradient", {s.dy, s.mask}, {s.dx}};
}

Signature signature(const step::Lrn& s) {
  return {"lrn", {s.x}, {s.y}};
}

Signature signature(const step::LrnGradient& s) {
  return {"lrn_gradient", {s.dy, s.x}, {s.dx}};
}

Signature signature(const step::Loss& s) {
  return {"loss", {s.logits, s.labels}, {s.loss, s.accuracy, s.dlogits}};
}

Signature signature(const step::LoadBatch& s) {
  return {"load_batch", {}, {s.input, s.labels}};
}

Signature signature(const step::SquaredError& s) {
  return {"squared_error", {s.y, s.target}, {s.loss, s.dy}};
}

Signature signature(const step::TiedGradient& s) {
  return {"tied_gradient", {s.a, s.b}, {s.dw}};
}

Signature signature(const step::Update& s) {
  return {"update",
          {s.parameter, s.gradient, s.first_moment, s.second_moment},
          {s.parameter, s.first_moment, s.second_moment}};
}

Signature signature_of(const Action& action) {
  Signature result = std::visit([](const auto& s) { return signature(s); }, action);
  std::erase(result.inputs, kNoTensor);
  std::erase(result.outputs, kNoTensor);
  return result;
}

}  // namespace

std::vector<TensorId> inputs(const Action& action) {
  return signature_of(action).inputs;
}

std::vector<TensorId> outputs(const Action& action) {
  return signature_of(action).outputs;
}

const char* action_name(const Action& action) {
  return signature_of(action).name;
}

}  // namespace cnnbench
