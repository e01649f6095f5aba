#pragma once

#include <string>
#include <vector>

#include "backend/backend.h"
#include "graph/graph.h"

namespace cnnbench {

// The result for one layer, or for layers that run fused. It shows the tensor whose error came
// nearest to its limit.
struct LayerCheck {
  std::string name;
  std::string type;
  std::string tensor{};
  double error = 0;
  double limit = 0;
  bool passed = true;
};

struct CheckResult {
  std::string arithmetic;
  std::string layout;
  int tensors = 0;
  std::vector<LayerCheck> layers{};
  std::vector<std::string> failures{};  // one sentence each, in the order of the step
  std::vector<std::string> notes{};

  bool passed() const { return failures.empty(); }
};

// Checks one step on the device against the fp64 reference, one fused op at a time, with guards
// around every buffer. Then it runs the step as the benchmark does, with memory reuse on, and
// compares the two results.
CheckResult check_step(Backend& backend, const Graph& graph, Training training,
                       PrepareOptions options = {});

}  // namespace cnnbench
