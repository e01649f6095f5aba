#include "plan/reorder.h"

#include <algorithm>
#include <map>

namespace cnnbench {
namespace {

// The ops between the two positions shift by one to make room.
void move_op(Plan& plan, int from, int to) {
  const auto at = [&](int position) { return plan.ops.begin() + position; };
  if (from < to) {
    std::rotate(at(from), at(from + 1), at(to + 1));
  } else {
    std::rotate(at(to), at(from), at(from + 1));
  }
}

// Returns the position of the last op of type S before `end` for which `fits` is true, or -1.
template <class S, class Fits>
int find_before(const Plan& plan, int end, const Fits& fits) {
  while (--end >= 0) {
    if (const S* op = std::get_if<S>(&plan.ops[end].kind); op != nullptr && fits(*op)) {
      break;
    }
  }
  return end;
}

// A ResNet block with a projection shortcut adds the outputs of two batch norms. This moves the
// shortcut's norm next to the main path's, in the forward and in the backward pass.
void pair_added_norms(Plan& plan) {
  const std::vector<std::vector<int>> ops_reading = readers(plan);
  // Counts the batch norms that wrote each activation, or that read each gradient.
  std::map<TensorId, int> norms_of_tensor;
  for (int i = 0; i < std::ssize(plan.ops); ++i) {
    const OpKind kind = plan.ops[i].kind;
    if (const auto* norm = std::get_if<op::Normalize>(&kind)) {
      norms_of_tensor[norm->y] = ops_reading[norm->y].size() == 1 ? 1 : 0;
    } else if (const auto* add = std::get_if<op::Add>(&kind);
               add != nullptr && norms_of_tensor[add->a] + norms_of_tensor[add->b] == 2 &&
               plan.ops[i].phase == Phase::kForward) {
      const auto is_added = [&](const op::Normalize& s) { return s.y == add->a || s.y == add->b; };
      if (find_before<op::Normalize>(plan, i, is_added) == i - 1) {
        move_op(plan, find_before<op::Normalize>(plan, i - 1, is_added), i - 1);
      }
    } else if (const auto* gradient = std::get_if<op::NormalizeGradient>(&kind);
               gradient != nullptr && !gradient->is_layer_scale() &&
               ++norms_of_tensor[gradient->dy] == 2) {
      const auto shares_dy = [&](const op::NormalizeGradient& s) {
        return s.dy == gradient->dy && !s.is_layer_scale();
      };
      move_op(plan, i, find_before<op::NormalizeGradient>(plan, i, shares_dy) + 1);
    }
  }
}

// In squeeze-and-excitation, a tensor gets one gradient through the gate and one through its mean.
// The first waits for the second, so that neither has to be stored.
void postpone_gates(Plan& plan) {
  const std::vector<std::vector<int>> ops_reading = readers(plan);
  std::map<TensorId, int> gate_writing;
  std::vector<int> places(plan.ops.size());
  for (int i = 0; i < std::ssize(plan.ops); ++i) {
    places[i] = 2 * i;
    const OpKind& kind = plan.ops[i].kind;
    if (const auto* gate = std::get_if<op::Gate>(&kind)) {
      gate_writing[gate->y] = i;
    } else if (const auto* add = std::get_if<op::Add>(&kind);
               add != nullptr && gate_writing.contains(add->a) && ops_reading[add->a].size() == 1 &&
               std::holds_alternative<op::PoolGradient>(plan.ops[i - 1].kind)) {
      places[gate_writing[add->a]] = 2 * (i - 1) - 1;
    }
  }
  std::multimap<int, Op> sorted;
  for (size_t i = 0; i < places.size(); ++i) {
    sorted.emplace(places[i], std::move(plan.ops[i]));
  }
  std::ranges::transform(sorted, plan.ops.begin(), [](const auto& entry) { return entry.second; });
}

}  // namespace

void reorder_for_fusion(Plan& plan) {
  std::ranges::stable_partition(
      plan.ops, [](const Op& op) { return std::holds_alternative<op::DrawPaths>(op.kind); });
  postpone_gates(plan);
  // In inference, each norm stays beside the convolution into which it is folded.
  if (!plan.training.forward_only) {
    pair_added_norms(plan);
  }
}

}  // namespace cnnbench
