#include "harness/steps/trained.h"

namespace cnnbench {

void save_weights(const Plan& plan, TensorStore& tensors, Weights& weights, Moments moments) {
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    const Tensor& tensor = plan.tensors[id];
    const bool is_wanted = tensor.parameter == kNoTensor || moments == Moments::kKept;
    if (tensor.role == Role::kParameter || (tensor.role == Role::kState && is_wanted)) {
      weights[tensor.name] = tensors.read(id);
    }
  }
}

void load_weights(const Plan& plan, const Weights& weights, TensorStore& tensors) {
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    const Tensor& tensor = plan.tensors[id];
    if (const auto saved = weights.find(tensor.name);
        tensor.is_learned() && saved != weights.end()) {
      tensors.write(id, saved->second);
    }
  }
}

std::vector<int64_t> stored_sizes(const Graph& graph, const Plan& plan, TensorId tensor) {
  const TensorId owner = plan.tensors[tensor].parameter;
  const Tensor& parameter = plan.tensors[owner == kNoTensor ? tensor : owner];
  const Dims& dims = parameter.dims;
  if (!parameter.name.ends_with(".weight")) {
    return {dims.c};
  }
  const LayerId layer = graph.find(parameter.name.substr(0, parameter.name.rfind('.'))).value_or(0);
  return std::holds_alternative<layer::Dense>(graph[layer].kind)
             ? std::vector{dims.n, dims.pixels() * dims.c}
             : std::vector{dims.n, dims.h, dims.w, dims.c};
}

}  // namespace cnnbench
