#pragma once

#include "graph/graph.h"
#include "plan/training.h"

namespace cnnbench::micro {

// A training step whose fused ops are to be timed.
struct Workload {
  std::string name;
  Graph graph;
  Training training;
};

// Returns small networks for the kernels that no main model runs. They take their other settings
// from `training`.
std::vector<Workload> extra_workloads(const Training& training);

}  // namespace cnnbench::micro
