#pragma once

#include "backend/backend.h"

namespace cnnbench::micro {

// The fused ops of a step that do the same work. Only the first of them is timed.
struct Case {
  std::string ops;
  std::string shape;  // unique among the cases with the same `ops`
  std::string layers;
  size_t position;  // the index in Choices::fused_ops
  FusedOp fused_op;
  int64_t flops;
  int count = 1;
  std::vector<double> seconds{};  // the time of each iteration
};

// Returns the cases in the order in which the step runs them.
std::vector<Case> distinct_cases(const Plan& plan, const std::vector<FusedOp>& fused_ops);

}  // namespace cnnbench::micro
