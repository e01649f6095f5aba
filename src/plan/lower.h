#pragma once

#include "graph/graph.h"
#include "plan/plan.h"

namespace cnnbench {

// Lowers a graph to the forward, loss, backward and update ops of a classifier, or of one layer's
// pre-training.
Plan lower(const Graph& graph, const Training& training);

}  // namespace cnnbench
