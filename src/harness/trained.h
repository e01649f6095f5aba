#pragma once

#include <map>
#include <optional>

#include "backend/backend.h"
#include "graph/graph.h"

// Moves trained weights from one plan to another plan of the same graph, and measures accuracy.
namespace cnnbench {

// Parameters and running statistics, by name.
using Weights = std::map<std::string, std::vector<float>>;

// Replaces the entries of `weights` that the plan has, and keeps the rest.
void save_weights(const Plan& plan, TensorStore& tensors, Weights& weights);

// A tensor that `weights` lacks keeps its initial values.
void load_weights(const Plan& plan, const Weights& weights, TensorStore& tensors);

// Returns the top-1 accuracy of inference on `training.images`, with each image counted once, or
// nothing if an output is not finite. `options.progress` is called before every batch.
std::optional<double> accuracy_of(Backend& backend, const Graph& graph, const Weights& weights,
                                  const Training& training, const PrepareOptions& options);

}  // namespace cnnbench
