#pragma once

#include "graph/graph.h"
#include "plan/plan.h"

namespace cnnbench {

// Lowers a graph to the forward, loss, backward and update ops of its objective.
Plan lower(const Graph& graph, const Training& training);

}  // namespace cnnbench
