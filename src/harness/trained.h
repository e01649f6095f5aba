#pragma once

#include <map>
#include <optional>

#include "backend/backend.h"
#include "graph/graph.h"

// What a plan has learned, and its use in another plan of the same graph.
namespace cnnbench {

// Parameters and running statistics, by name.
using Weights = std::map<std::string, std::vector<float>>;

// Replaces those that the plan has, and keeps the rest.
void save_weights(const Plan& plan, Executable& executable, Weights& weights);

// A tensor that `weights` lacks keeps its initial values.
void load_weights(const Plan& plan, const Weights& weights, Executable& executable);

// The share of `training.images` whose label has the largest output in inference, each counted
// once. Empty where an output is not finite. `options.progress` is called before every batch.
std::optional<double> accuracy_of(Backend& backend, const Graph& graph, const Weights& weights,
                                  const Training& training, const PrepareOptions& options);

}  // namespace cnnbench
