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

}  // namespace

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
               gradient != nullptr && ++norms_of_tensor[gradient->dy] == 2) {
      const auto shares_dy = [&](const op::NormalizeGradient& s) { return s.dy == gradient->dy; };
      move_op(plan, i, find_before<op::NormalizeGradient>(plan, i, shares_dy) + 1);
    }
  }
}

}  // namespace cnnbench
