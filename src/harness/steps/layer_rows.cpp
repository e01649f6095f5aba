#include "harness/steps/layer_rows.h"

#include <algorithm>
#include <map>

#include "record/disjoint_sets.h"
#include "text/words.h"

namespace cnnbench {
namespace {

template <class Name>
std::string names_in(const Plan& plan, Group group, const Name& name_of) {
  std::vector<std::string> names;
  for (int i = group.first; i < group.end; ++i) {
    if (std::string name = name_of(plan.ops[i]); names.empty() || names.back() != name) {
      names.push_back(std::move(name));
    }
  }
  return join(names, "+");
}

// Whether `op` is a gradient sum that was fused into the op before it. The sum belongs to another
// layer, and counting it would merge all consumers of that layer into one row.
bool is_folded_sum(const Plan& plan, Group group, int op) {
  return op > group.first && plan.ops[op].phase == Phase::kBackward &&
         std::holds_alternative<op::Add>(plan.ops[op].kind);
}

}  // namespace

LayerRows layer_rows(const Plan& plan, const std::vector<FusedOp>& fused_ops) {
  DisjointSets fused;
  std::vector<bool> has_ops(plan.layers.size());
  for (const FusedOp& fused_op : fused_ops) {
    for (int i = fused_op.group.first; i < fused_op.group.end; ++i) {
      if (is_folded_sum(plan, fused_op.group, i)) {
        continue;
      }
      fused.join(plan.ops[fused_op.group.first].layer, plan.ops[i].layer);
      has_ops[plan.ops[i].layer] = true;
    }
  }
  LayerRows rows;
  std::map<size_t, size_t> row_of_leader;
  for (int layer = 0; layer < std::ssize(plan.layers); ++layer) {
    if (!has_ops[layer]) {
      continue;
    }
    if (row_of_leader.emplace(fused.leader(layer), rows.labels.size()).second) {
      rows.labels.push_back(plan.layers[layer]);
      continue;
    }
    LayerLabel& label = rows.labels[row_of_leader[fused.leader(layer)]];
    label.name += "+" + plan.layers[layer].name;
    label.type += "+" + plan.layers[layer].type;
  }
  for (const FusedOp& fused_op : fused_ops) {
    rows.row_of_fused_op.push_back(
        row_of_leader[fused.leader(plan.ops[fused_op.group.first].layer)]);
  }
  return rows;
}

int64_t flops(const Plan& plan, Group group) {
  int64_t count = 0;
  for (int i = group.first; i < group.end; ++i) {
    count += flops(plan, plan.ops[i].kind);
  }
  return count;
}

std::string layer_names(const Plan& plan, Group group) {
  return names_in(plan, group, [&](const Op& op) { return plan.layers[op.layer].name; });
}

std::string op_names(const Plan& plan, Group group) {
  return names_in(plan, group, [](const Op& op) { return op_name(op.kind); });
}

void LayerTimer::add(std::span<const double> seconds) {
  seconds_.resize(seconds.size());
  std::ranges::transform(seconds, seconds_, seconds_.begin(), std::plus());
  passes_ += seconds.empty() ? 0 : 1;
}

std::vector<record::Layer> LayerTimer::table(const Plan& plan,
                                             const std::vector<FusedOp>& fused_ops) const {
  const LayerRows rows = layer_rows(plan, fused_ops);
  std::vector<record::Layer> table;
  for (const auto& [name, type] : rows.labels) {
    table.push_back({name, type});
  }
  for (size_t i = 0; i < fused_ops.size(); ++i) {
    const FusedOp& fused_op = fused_ops[i];
    record::Layer& row = table[rows.row_of_fused_op[i]];
    const bool forward = plan.ops[fused_op.group.first].phase == Phase::kForward;
    (forward ? row.forward_seconds : row.backward_seconds) += seconds_[i] / passes_;
    row.flops += flops(plan, fused_op.group);
    row.bytes += static_cast<int64_t>(fused_op.bytes);
    row.engines.push_back(fused_op.engine);
  }
  return table;
}

}  // namespace cnnbench
