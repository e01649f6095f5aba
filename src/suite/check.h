#pragma once

#include <string>
#include <vector>

#include "backend/backend.h"
#include "graph/graph.h"

namespace cnnbench {

// A layer, or layers that run fused, by the tensor that came nearest to its limit.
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

// One step on the device against the reference, operation by operation, with guards around every
// buffer. Then the step as the benchmark runs it, with reuse on, against that one.
CheckResult check_step(Backend& backend, const Graph& graph, Training training,
                       PrepareOptions options = {});

}  // namespace cnnbench
