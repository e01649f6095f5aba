#include "plan/op.h"

namespace cnnbench {
namespace {

Signature signature_of(const OpKind& kind) {
  Signature result = std::visit([](const auto& s) { return s.signature(); }, kind);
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

std::string op_name(const OpKind& kind) {
  return signature_of(kind).name;
}

}  // namespace cnnbench
