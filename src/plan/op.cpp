#include "plan/op.h"

#include <array>

namespace cnnbench {
namespace {

struct Signature {
  const char* name;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
};

Signature signature(const op::Convolution& s) {
  switch (s.pass) {
    case Pass::kFprop:
      return {"product", {s.x, s.w}, {s.y}};
    case Pass::kDgrad:
      return {"data_gradient", {s.y, s.w}, {s.x}};
    case Pass::kWgrad:
      break;
  }
  return {"weight_gradient", {s.x, s.y}, {s.w}};
}

Signature signature(const op::Bias& s) {
  return {"bias", {s.x, s.bias}, {s.y}};
}

Signature signature(const op::BiasGradient& s) {
  return {"bias_gradient", {s.dy}, {s.dbias}};
}

Signature signature(const op::Statistics& s) {
  return {"statistics",
          {s.x, s.running_mean, s.running_variance},
          {s.mean, s.variance, s.running_mean, s.running_variance}};
}

Signature signature(const op::Normalize& s) {
  return {"normalize", {s.x, s.mean, s.variance, s.gamma, s.beta}, {s.y}};
}

Signature signature(const op::NormalizeGradient& s) {
  return {
      "normalize_gradient", {s.dy, s.x, s.mean, s.variance, s.gamma}, {s.dx, s.dgamma, s.dbeta}};
}

Signature signature(const op::Activate& s) {
  constexpr std::array kNames = {"relu", "relu6", "sigmoid"};
  return {kNames[static_cast<int>(s.function)], {s.x}, {s.y}};
}

Signature signature(const op::ActivateGradient& s) {
  constexpr std::array kNames = {"relu_gradient", "relu6_gradient", "sigmoid_gradient"};
  return {kNames[static_cast<int>(s.function)], {s.dy, s.y}, {s.dx}};
}

Signature signature(const op::Add& s) {
  return {"add", {s.a, s.b}, {s.y}};
}

Signature signature(const op::Pool& s) {
  return {"pool", {s.x}, {s.y}};
}

Signature signature(const op::PoolGradient& s) {
  return {"pool_gradient", {s.dy, s.window.pooling == Pooling::kMax ? s.x : kNoTensor}, {s.dx}};
}

Signature signature(const op::Gather& s) {
  Signature gather{"gather", {}, {s.y}};
  for (const op::Gather::Part& part : s.parts) {
    gather.inputs.push_back(part.x);
  }
  return gather;
}

Signature signature(const op::Dropout& s) {
  return {"dropout", {s.x}, {s.mask, s.y}};
}

Signature signature(const op::DropoutGradient& s) {
  return {"dropout_gradient", {s.dy, s.mask}, {s.dx}};
}

Signature signature(const op::Lrn& s) {
  return {"lrn", {s.x}, {s.y}};
}

Signature signature(const op::LrnGradient& s) {
  return {"lrn_gradient", {s.dy, s.x}, {s.dx}};
}

Signature signature(const op::Loss& s) {
  return {"loss", {s.logits, s.labels}, {s.loss, s.accuracy, s.dlogits}};
}

Signature signature(const op::LoadBatch& s) {
  return {"load_batch", {}, {s.input, s.labels}};
}

Signature signature(const op::SquaredError& s) {
  return {"squared_error", {s.y, s.target}, {s.loss, s.dy}};
}

Signature signature(const op::TiedGradient& s) {
  return {"tied_gradient", {s.a, s.b}, {s.dw}};
}

Signature signature(const op::Update& s) {
  return {"update",
          {s.parameter, s.gradient, s.first_moment, s.second_moment},
          {s.parameter, s.first_moment, s.second_moment}};
}

Signature signature_of(const OpKind& kind) {
  Signature result = std::visit([](const auto& s) { return signature(s); }, kind);
  std::erase(result.inputs, kNoTensor);
  std::erase(result.outputs, kNoTensor);
  return result;
}

}  // namespace

std::vector<TensorId> inputs(const OpKind& kind) {
  return signature_of(kind).inputs;
}

std::vector<TensorId> outputs(const OpKind& kind) {
  return signature_of(kind).outputs;
}

const char* op_name(const OpKind& kind) {
  return signature_of(kind).name;
}

}  // namespace cnnbench
