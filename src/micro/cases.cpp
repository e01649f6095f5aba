#include "micro/cases.h"

#include <fmt/core.h>

#include <map>
#include <tuple>

#include "harness/steps/layer_rows.h"

namespace cnnbench::micro {
namespace {

std::string dims_text(const Dims& dims) {
  return dims.pixels() == 1 ? fmt::format("{}x{}", dims.n, dims.c)
                            : fmt::format("{}x{}x{}x{}", dims.n, dims.h, dims.w, dims.c);
}

std::string extent_text(int64_t height, int64_t width) {
  return height == width ? std::to_string(height) : fmt::format("{}x{}", height, width);
}

std::string convolution_shape(const Plan& plan, const op::Convolution& s) {
  const Dims& x = plan.dims(s.x);
  const Dims& w = plan.dims(s.w);
  if (is_dense(plan, s)) {
    return fmt::format("{}x{}_to_{}", x.n, x.pixels() * x.c, w.n);
  }
  return fmt::format(
      "{}_to_{}_k{}_s{}{}{}", dims_text(x), w.n, extent_text(w.h, w.w),
      extent_text(s.stride.height, s.stride.width),
      s.groups > 1 ? fmt::format("_g{}", s.groups) : "",
      s.dilation != Extent{} ? "_d" + extent_text(s.dilation.height, s.dilation.width) : "");
}

template <class Pool>
std::string pool_shape(const Plan& plan, const Pool& s) {
  const auto& [pooling, kernel, stride, padding] = s.window;
  return fmt::format(
      "{}_{}_k{}_s{}", dims_text(plan.dims(s.x)), pooling == Pooling::kMax ? "max" : "avg",
      extent_text(kernel.height, kernel.width), extent_text(stride.height, stride.width));
}

std::string largest_tensor_shape(const Plan& plan, const OpKind& kind) {
  Dims largest;
  for (const std::vector<TensorId>& tensors : {inputs(kind), outputs(kind)}) {
    for (const TensorId id : tensors) {
      largest = plan.dims(id).size() > largest.size() ? plan.dims(id) : largest;
    }
  }
  return dims_text(largest);
}

std::string shape_of(const Plan& plan, Group group) {
  int64_t updated = 0;
  for (int i = group.first; i < group.end; ++i) {
    const OpKind& kind = plan.ops[i].kind;
    if (const auto* product = std::get_if<op::Convolution>(&kind)) {
      return convolution_shape(plan, *product);
    }
    if (const auto* pool = std::get_if<op::Pool>(&kind)) {
      return pool_shape(plan, *pool);
    }
    if (const auto* gradient = std::get_if<op::PoolGradient>(&kind)) {
      return pool_shape(plan, *gradient);
    }
    if (const auto* update = std::get_if<op::Update>(&kind)) {
      updated += plan.dims(update->parameter).size();
    }
  }
  return updated > 0 ? std::to_string(updated)
                     : largest_tensor_shape(plan, plan.ops[group.first].kind);
}

}  // namespace

// A shape leaves out details such as padding or a second input, so cases are also told apart by
// their bytes, engine and launches.
std::vector<Case> distinct_cases(const Plan& plan, const std::vector<FusedOp>& fused_ops) {
  std::vector<Case> cases;
  std::map<std::tuple<std::string, std::string, size_t, int>, size_t> case_of_work;
  std::map<std::string, int> namesakes;
  for (size_t i = 0; i < fused_ops.size(); ++i) {
    const FusedOp& fused_op = fused_ops[i];
    const Group group = fused_op.group;
    if (fused_op.launches == 0) {
      continue;
    }
    const std::string ops = op_names(plan, group);
    const std::string shape = shape_of(plan, group);
    const auto [known, is_new] = case_of_work.try_emplace(
        {ops + shape, fused_op.engine, fused_op.bytes, fused_op.launches}, cases.size());
    if (!is_new) {
      ++cases[known->second].count;
      continue;
    }
    const int number = ++namesakes[ops + shape];
    cases.push_back({ops, number > 1 ? fmt::format("{}#{}", shape, number) : shape,
                     layer_names(plan, group), i, fused_op, flops(plan, group)});
  }
  return cases;
}

}  // namespace cnnbench::micro
