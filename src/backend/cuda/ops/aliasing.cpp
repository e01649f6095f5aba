#include "backend/cuda/ops/aliasing.h"

#include <algorithm>

namespace cnnbench::cuda {
namespace {

template <class... Ops>
bool is_one_of(const OpKind& kind) {
  return (std::holds_alternative<Ops>(kind) || ...);
}

bool takes_views(const OpKind& kind) {
  return is_one_of<op::Bias, op::BiasGradient, op::Statistics, op::Normalize, op::NormalizeGradient,
                   op::Activate, op::ActivateGradient, op::Add, op::Pool, op::PoolGradient,
                   op::Gather>(kind);
}

// Returns, for each tensor, whether it can be an alias into another tensor.
std::vector<bool> aliasable_tensors(const Plan& plan) {
  std::vector<bool> aliasable;
  for (const Tensor& tensor : plan.tensors) {
    aliasable.push_back(!tensor.persistent());
  }
  for (const Op& op : plan.ops) {
    if (!takes_views(op.kind)) {
      for (const auto& ids : {inputs(op.kind), outputs(op.kind)}) {
        std::ranges::for_each(ids, [&](TensorId id) { aliasable[id] = false; });
      }
    }
  }
  return aliasable;
}

// Where channels are the innermost dimension, a part must be whole packs, with no padding of its
// own.
bool can_alias(const Layout& layout, TensorId part, Alias alias) {
  const gpu::Images inner = layout.images(part);
  const gpu::Images outer = layout.images(alias.host);
  const int multiple = inner.channels_last || inner.pixels() == 1 ? pack_width(inner.element) : 1;
  return alias.channel >= 0 && alias.channel + inner.channels <= outer.channels &&
         alias.channel % multiple == 0 && inner.channels % multiple == 0 &&
         outer.padded_channels % multiple == 0;
}

}  // namespace

void alias_concatenations(const Plan& plan, const Layout& layout, MemoryMap& map) {
  std::vector<bool> aliasable = aliasable_tensors(plan);
  const auto try_to_alias = [&](TensorId part, Alias alias) {
    if (aliasable[part] && can_alias(layout, part, alias)) {
      map.set_alias(part, alias);
      aliasable[part] = false;
    }
  };
  for (const Op& op : plan.ops) {
    if (const auto* gather = std::get_if<op::Gather>(&op.kind)) {
      for (const auto& [x, offset] : gather->parts) {
        if (op.phase == Phase::kForward) {
          try_to_alias(x, {gather->y, offset});
        } else {
          try_to_alias(gather->y, {x, -offset});
        }
      }
    }
  }
}

// Any other reader might still be running on the side stream, or might alias a part of the
// gradient.
bool may_overwrite(const std::vector<std::vector<int>>& ops_reading, const MemoryMap& map,
                   TensorId gradient) {
  return ops_reading[gradient].size() == 1 && map.alias_of(gradient).host == gradient;
}

}  // namespace cnnbench::cuda
