#pragma once

#include "backend/backend.h"
#include "record/record.h"

namespace cnnbench {

// Layers that share a fused op, forward or backward, share a row of every per-layer table.
struct LayerRows {
  std::vector<LayerLabel> labels;  // names and types joined by '+'
  std::vector<size_t> row_of_fused_op;
};
LayerRows layer_rows(const Plan& plan, const std::vector<FusedOp>& fused_ops);

// Adds up the times of a plan's fused ops over several steps.
class LayerTimer {
 public:
  // Adds the seconds of each fused op in one step. An empty list does not count as a step.
  void add(std::span<const double> seconds);
  bool is_empty() const { return passes_ == 0; }
  // Returns the mean times, with one row per layer or per set of fused layers.
  std::vector<record::Layer> table(const Plan& plan, const std::vector<FusedOp>& fused_ops) const;

 private:
  std::vector<double> seconds_;
  int64_t passes_ = 0;
};

int64_t flops(const Plan& plan, Group group);
inline int64_t flops(const Plan& plan) {
  return flops(plan, Group{0, static_cast<int>(plan.ops.size())});
}

// These join the names of a group's layers or ops with '+', and drop consecutive repeats.
std::string layer_names(const Plan& plan, Group group);
std::string op_names(const Plan& plan, Group group);

}  // namespace cnnbench
