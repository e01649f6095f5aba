#include "plan/plan.h"

namespace cnnbench {

std::vector<std::vector<int>> readers(const Plan& plan) {
  std::vector<std::vector<int>> ops(plan.tensors.size());
  for (size_t i = 0; i < plan.ops.size(); ++i) {
    for (const TensorId input : inputs(plan.ops[i].kind)) {
      ops[input].push_back(static_cast<int>(i));
    }
  }
  return ops;
}

bool is_dense(const Plan& plan, const op::Convolution& convolution) {
  const Dims& x = plan.dims(convolution.x);
  const Dims& w = plan.dims(convolution.w);
  return x.h == w.h && x.w == w.w && convolution.groups == 1 && convolution.padding == Margins{};
}

bool convolves(const Plan& plan, const OpKind& kind, TensorId tensor) {
  const auto* s = std::get_if<op::Convolution>(&kind);
  return s != nullptr && s->x == tensor && s->groups == 1 && !is_dense(plan, *s);
}

bool is_depthwise(const Plan& plan, const op::Convolution& convolution) {
  const Dims& w = plan.dims(convolution.w);
  return convolution.groups > 1 && convolution.groups == w.n && w.c == 1;
}

bool is_global_mean(const op::PoolWindow& window, const Dims& x) {
  return window.pooling == Pooling::kAverage && window.kernel.height == x.h &&
         window.kernel.width == x.w && window.padding == Margins{};
}

int64_t flops(const Plan& plan, const OpKind& kind) {
  const auto* convolution = std::get_if<op::Convolution>(&kind);
  return convolution == nullptr
             ? 0
             : 2 * plan.dims(convolution->y).rows() * plan.dims(convolution->w).size();
}

}  // namespace cnnbench
