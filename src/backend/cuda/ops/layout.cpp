#include "backend/cuda/ops/layout.h"

#include <algorithm>

namespace cnnbench::cuda {
namespace {

constexpr int kSlimChannels = 4;

// Padding a grouped convolution's channels would move the borders of its groups. A depthwise one
// only gains groups of zeros, if its input and output are padded alike, as they are in NHWC.
bool can_pad_channels(const Plan& plan, int multiple, bool channels_last) {
  return std::ranges::all_of(plan.ops, [&](const Op& op) {
    const auto* s = std::get_if<op::Convolution>(&op.kind);
    return s == nullptr || s->groups == 1 || (channels_last && is_depthwise(plan, *s)) ||
           (plan.dims(s->x).c % multiple == 0 && plan.dims(s->y).c % multiple == 0);
  });
}

Storage with_channels(DataType type, const Dims& dims, int64_t channels, bool channels_last) {
  return {type, dims, {dims.n, dims.h, dims.w, channels}, channels_last ? channels : 1};
}

// Weights and per-channel tensors get the same channel padding as the images that they are applied
// to.
void follow_images(const Plan& plan, const OpKind& kind, Layout& layout) {
  std::vector<Storage>& storages = layout.storages;
  if (const auto* s = std::get_if<op::Convolution>(&kind)) {
    const int64_t channels = s->groups > 1 ? plan.dims(s->w).c : storages[s->x].padded.c;
    storages[s->w] =
        with_channels(DataType::kFloat, plan.dims(s->w), channels, layout.channels_last);
    storages[s->w].padded.n = storages[s->y].padded.c;
  } else if (const auto* prelu = std::get_if<op::Prelu>(&kind)) {
    if (plan.dims(prelu->slope).c > 1) {
      storages[prelu->slope].padded.c = storages[prelu->x].padded.c;
    }
  } else if (std::holds_alternative<op::Bias>(kind) ||
             std::holds_alternative<op::GroupNorm>(kind) ||
             std::holds_alternative<op::Statistics>(kind) ||
             std::holds_alternative<op::Normalize>(kind) ||
             std::holds_alternative<op::LayerNorm>(kind)) {
    const std::vector<TensorId> tensors = inputs(kind);
    for (size_t i = 1; i < tensors.size(); ++i) {
      storages[tensors[i]].padded.c = storages[tensors[0]].padded.c;
    }
  }
}

}  // namespace

gpu::Images Layout::images(TensorId id) const {
  const Storage& s = storages[id];
  return {element_of(s.type),          channels_last,
          static_cast<int>(s.dims.n),  static_cast<int>(s.dims.h),
          static_cast<int>(s.dims.w),  static_cast<int>(s.dims.c),
          static_cast<int>(s.padded.c)};
}

bool has_tensor_cores(int compute_capability, Precision precision) {
  return precision != Precision::kFp32 &&
         compute_capability >= (precision == Precision::kFp16 ? 70 : 80);
}

// Our own kernels need whole packs, so only cuDNN may read an input with four channels.
bool may_have_slim_input(const Plan& plan, const Layout& layout) {
  return layout.channels_last && plan.dims(plan.input).c <= kSlimChannels &&
         layout.storages[plan.input].padded.c > kSlimChannels &&
         std::ranges::none_of(plan.ops, [&](const Op& op) {
           return std::ranges::count(inputs(op.kind), plan.input) > 0 &&
                  !convolves(plan, op.kind, plan.input);
         });
}

Layout choose_layout(const Plan& plan, int compute_capability, LayoutRequest request,
                     bool slim_input) {
  const DataType type = stored_type(plan.training.precision);
  const int width = gpu::pack_width(element_of(type));
  const bool wants_last = request == LayoutRequest::kFastest
                              ? has_tensor_cores(compute_capability, plan.training.precision)
                              : request == LayoutRequest::kNhwc;
  const bool pads = can_pad_channels(plan, width, wants_last);
  Layout layout{pads && wants_last, {}};
  for (const Tensor& tensor : plan.tensors) {
    const Dims& dims = tensor.dims;
    // Tensors of one pixel are padded in NCHW too, since cuBLAS is faster on aligned rows.
    const bool padded = pads && (layout.channels_last || dims.pixels() == 1);
    layout.storages.push_back(
        tensor.holds_images()
            ? with_channels(type, dims, round_up(dims.c, padded ? width : 1), layout.channels_last)
            : with_channels(tensor.role == Role::kLabels ? DataType::kInt32 : DataType::kFloat,
                            dims, dims.c, false));
  }
  if (slim_input) {
    layout.storages[plan.input] = with_channels(type, plan.dims(plan.input), kSlimChannels, true);
  }
  for (const Op& op : plan.ops) {
    follow_images(plan, op.kind, layout);
  }
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    if (plan.tensors[id].parameter != kNoTensor) {
      layout.storages[id] = layout.storages[plan.tensors[id].parameter];
    }
  }
  // The fast engines write a weight gradient in the type of their inputs.
  for (const Op& op : plan.ops) {
    const auto* s = std::get_if<op::Convolution>(&op.kind);
    if (s != nullptr && s->pass == Pass::kWgrad) {
      layout.storages[s->w].type = type;
    }
  }
  return layout;
}

}  // namespace cnnbench::cuda
