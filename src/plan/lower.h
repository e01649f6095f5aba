#pragma once

#include "graph/graph.h"
#include "plan/plan.h"

namespace cnnbench {

// The forward, loss, backward and update steps of a classifier, or of one layer's pre-training.
Plan lower(const Graph& graph, const Training& training);

}  // namespace cnnbench
