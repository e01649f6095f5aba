#include "plan/reorder.h"

#include <algorithm>
#include <map>

namespace cnnbench {
namespace {

// The steps between the two positions shift by one to make room.
void move_step(Plan& plan, int from, int to) {
  const auto at = [&](int position) { return plan.steps.begin() + position; };
  if (from < to) {
    std::rotate(at(from), at(from + 1), at(to + 1));
  } else {
    std::rotate(at(to), at(from), at(from + 1));
  }
}

// The position of the last S before `end` that fits, or -1.
template <class S, class Fits>
int find_before(const Plan& plan, int end, const Fits& fits) {
  while (--end >= 0) {
    if (const S* step = std::get_if<S>(&plan.steps[end].action); step != nullptr && fits(*step)) {
      break;
    }
  }
  return end;
}

}  // namespace

void pair_added_norms(Plan& plan) {
  const std::vector<std::vector<int>> steps_reading = readers(plan);
  std::map<TensorId, int> norms_of_tensor;  // the norms that wrote it or, of a gradient, read it
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    const Action action = plan.steps[i].action;
    if (const auto* norm = std::get_if<step::Normalize>(&action)) {
      norms_of_tensor[norm->y] = steps_reading[norm->y].size() == 1 ? 1 : 0;
    } else if (const auto* add = std::get_if<step::Add>(&action);
               add != nullptr && norms_of_tensor[add->a] + norms_of_tensor[add->b] == 2 &&
               plan.steps[i].phase == Phase::kForward) {
      const auto is_added = [&](const step::Normalize& s) {
        return s.y == add->a || s.y == add->b;
      };
      if (find_before<step::Normalize>(plan, i, is_added) == i - 1) {
        move_step(plan, find_before<step::Normalize>(plan, i - 1, is_added), i - 1);
      }
    } else if (const auto* gradient = std::get_if<step::NormalizeGradient>(&action);
               gradient != nullptr && ++norms_of_tensor[gradient->dy] == 2) {
      const auto shares_dy = [&](const step::NormalizeGradient& s) { return s.dy == gradient->dy; };
      move_step(plan, i, find_before<step::NormalizeGradient>(plan, i, shares_dy) + 1);
    }
  }
}

}  // namespace cnnbench
