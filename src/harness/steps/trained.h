#pragma once

#include <map>

#include "backend/backend.h"
#include "graph/graph.h"

// Moves trained weights from one plan to another plan of the same graph.
namespace cnnbench {

// Parameters, running statistics and perhaps the optimiser's moments, by name.
using Weights = std::map<std::string, std::vector<float>>;

enum class Moments { kLeftOut, kKept };

// Replaces the entries of `weights` that the plan has, and keeps the rest.
void save_weights(const Plan& plan, TensorStore& tensors, Weights& weights,
                  Moments moments = Moments::kLeftOut);

// A tensor that `weights` lacks keeps its initial values.
void load_weights(const Plan& plan, const Weights& weights, TensorStore& tensors);

// Returns the shape that files give to a parameter, its gradient or moment, or a running statistic.
std::vector<int64_t> stored_sizes(const Graph& graph, const Plan& plan, TensorId tensor);

}  // namespace cnnbench
