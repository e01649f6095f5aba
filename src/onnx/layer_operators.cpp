#include <fmt/ranges.h>

#include <algorithm>

#include "error/error.h"
#include "onnx/importer.h"
#include "text/words.h"

// These operators have weights or windows.
namespace cnnbench::onnx {
namespace {

// A list for one spatial axis is that of the width. `height` then stands in for the height.
Extent extent_of(const Sizes& list, const char* what, int height = 1, int max = kMaxWindow) {
  within(std::ssize(list), 1, 2, "count of spatial axes");
  const auto side = [&](int64_t size) { return within(size, height, max, what); };
  return {list.size() == 1 ? height : side(list[0]), side(list.back())};
}

Window window_of(const Node& node, const Sizes& kernel, const Shape& input) {
  Window window{extent_of(kernel, "kernel"), extent_of(node.integers("strides", {1}), "stride"),
                kValid, extent_of(node.integers("dilations", {1}), "dilation")};
  const std::string_view rule = node.text("auto_pad", "NOTSET");
  if (rule.starts_with("SAME")) {
    window.padding = kSame;
    if (const Margins same = margins(window, input); rule == "SAME_LOWER") {
      window.padding = Margins{same.bottom, same.top, same.right, same.left};
    }
  } else if (const Sizes pads = node.integers("pads", {0, 0}); rule != "VALID") {
    const auto middle = pads.begin() + std::ssize(pads) / 2;
    const Extent before = extent_of({pads.begin(), middle}, "padding", 0);
    const Extent after = extent_of({middle, pads.end()}, "padding", 0);
    window.padding = Margins{before.height, after.height, before.width, after.width};
  }
  return window;
}

// Keras pads in a node of its own. The convolution does that for free, if the margins fit.
void absorb_padding(const Draft& draft, LayerId& input, Window& window) {
  const auto* pad = std::get_if<layer::Pad>(&draft[input].kind);
  if (pad == nullptr || pad->mode != PadMode::kZeros || window.padding != kValid) {
    return;
  }
  const auto [top, bottom, left, right] = pad->margins;
  if (std::min({top, bottom, left, right}) >= 0 && std::max(top, bottom) < window.span().height &&
      std::max(left, right) < window.span().width) {
    window.padding = pad->margins;
    input = draft[input].inputs[0];
  }
}

// Padding as wide as the kernel gives outputs that see no input. It becomes a layer of its own.
void separate_padding(Draft& draft, LayerId& input, Window& window) {
  const Margins pad = margins(window, draft[input].output);
  if (std::max(pad.top, pad.bottom) >= window.span().height ||
      std::max(pad.left, pad.right) >= window.span().width) {
    input = draft.add({layer::Pad{pad}, {input}});
    window.padding = kValid;
  }
}

// Returns a convolution's weights with two spatial axes.
Constant filters_of(const Call& call) {
  Constant w = call.constant(1);
  if (w.rank() != std::ssize(call.sizes(0)) || w.rank() < 3) {
    refuse("its weights of shape {} do not fit an input of shape {}", w.sizes, call.sizes(0));
  }
  w.sizes.insert(w.sizes.begin() + 2, w.rank() == 3 ? 1 : 0, 1);
  return w;
}

Values add_convolution(const Call& call, const auto& conv, LayerId input, const Constant& w) {
  Draft::Entry entry{conv, {input}, {{"weight", transposed(w, {0, 2, 3, 1}, call.budget)}}};
  if (conv.bias) {
    entry.tensors["bias"] = per_channel(call, call.constant(2), conv.filters);
  }
  return {call.add(entry)};
}

Values conv(const Call& call) {
  const Activations& given = call.activations(0);
  if (std::holds_alternative<layer::GlobalAvgPool>(call.draft[given.layer].kind) &&
      given.view.letters() == "1C") {
    refuse("a convolution along the channels, as in ECA, is not supported");
  }
  LayerId input = call.images(0).layer;
  const Constant w = filters_of(call);
  const Shape shape = call.draft[input].output;
  layer::Conv conv{within(w.sizes[0], 1, kMaxCount, "filters"),
                   window_of(call.node, {w.sizes[2], w.sizes[3]}, shape),
                   within(call.node.integer("group", 1), 1, kMaxCount, "groups"), call.has(2)};
  if (w.sizes[1] * 1.0 * conv.groups != shape.channels) {
    refuse("its weights of shape {} do not fit {} channels", w.sizes, shape.channels);
  }
  absorb_padding(call.draft, input, conv.window);
  separate_padding(call.draft, input, conv.window);
  return add_convolution(call, conv, input, w);
}

// Returns the rows or columns that a transposed convolution crops before and after its output. A
// negative count after it is output padding.
std::pair<int, int> cropped_by(const Node& node, const Window& window, const Shape& input,
                               bool is_height) {
  const auto own = [&](Extent extent) { return is_height ? extent.height : extent.width; };
  const int extra = own(extent_of(node.integers("output_padding", {0}), "output_padding", 0));
  const std::string_view rule = node.text("auto_pad", "NOTSET");
  Sizes wanted = node.integers("output_shape");
  if (wanted.empty() && !rule.starts_with("SAME")) {
    const Margins pad = std::get<Margins>(window.padding);
    return {is_height ? pad.top : pad.left, (is_height ? pad.bottom : pad.right) - extra};
  }
  wanted.erase(wanted.begin(), wanted.begin() + (wanted.size() > 2 ? 2 : 0));
  const int64_t size = is_height ? input.height : input.width;
  const int64_t outputs = wanted.empty() ? size * own(window.stride)
                                         : own(extent_of(wanted, "output_shape", 1, kMaxCount));
  const int total = within((size - 1) * own(window.stride) + own(window.span()) - outputs,
                           -kMaxWindow, kMaxWindow, "padding");
  const int before = (std::max(total + extra, 0) + (rule == "SAME_UPPER" ? 0 : 1)) / 2;
  return {before, total - before};
}

Values conv_transpose(const Call& call) {
  const LayerId input = call.images(0).layer;
  const Constant w = filters_of(call);
  const Shape shape = call.draft[input].output;
  const int groups = within(call.node.integer("group", 1), 1, kMaxCount, "groups");
  if (w.sizes[0] != shape.channels) {
    refuse("its weights of shape {} do not fit {} channels", w.sizes, shape.channels);
  }
  layer::ConvTranspose conv{within(int64_t{within(w.sizes[1], 1, kMaxCount, "filters")} * groups, 1,
                                   kMaxCount, "filters"),
                            window_of(call.node, {w.sizes[2], w.sizes[3]}, shape), groups,
                            call.has(2)};
  const auto [top, bottom] = cropped_by(call.node, conv.window, shape, true);
  const auto [left, right] = cropped_by(call.node, conv.window, shape, false);
  conv.window.padding = Margins{top, std::max(bottom, 0), left, std::max(right, 0)};
  conv.output_padding = {std::max(-bottom, 0), std::max(-right, 0)};
  return add_convolution(call, conv, input, w);
}

// `w` is [units, features]. The features are all of an image, or the channels of each pixel.
Activations product(const Call& call, Constant w, const std::optional<Constant>& bias) {
  const Activations& x = call.activations(0);
  const Shape shape = x.view.shape();
  Sizes sizes = x.view.sizes(call.batch);
  if (sizes.size() < 2 || w.sizes[1] != sizes.back()) {
    refuse("its weights for {} features do not fit an input of shape {}", w.sizes[1], sizes);
  }
  const int units = within(w.sizes[0], 1, kMaxCount, "units");
  Draft::Entry entry{layer::Dense{units, bias.has_value()}, {x.layer}};
  View view;
  if (sizes.back() == shape.size()) {
    const Sizes elements = x.view.last_axis_elements();
    std::vector<float> values = call.budget.spend(w.sizes);
    for (size_t i = 0; i < values.size(); ++i) {
      const size_t feature = i % elements.size();
      values[i - feature + elements[feature]] = (*w.values)[i];
    }
    w.values = make_constant(w.sizes, std::move(values)).values;
    sizes.back() = units;
    view = View({.channels = units}, "C").reshaped({sizes.begin() + 1, sizes.end()});
  } else {
    entry.kind = layer::Conv{units, {}, 1, bias.has_value()};
    view = x.view.with_channels(static_cast<int>(sizes.size()) - 1, units);
  }
  entry.tensors["weight"] = w;
  if (bias) {
    if (bias->rank() > 0 && bias->sizes.back() != bias->count()) {
      refuse("its bias of shape {} differs between the images of a batch", bias->sizes);
    }
    entry.tensors["bias"] = per_channel(call, *bias, units);
  }
  return call.add(entry, view);
}

Constant units_first(const Call& call, bool is_so_already) {
  const Constant& w = call.constant(1);
  within(w.rank(), 2, 2, "weights' count of axes");
  return is_so_already ? w : transposed(w, {1, 0}, call.budget);
}

Values matmul(const Call& call) {
  return {product(call, units_first(call, false), std::nullopt)};
}

Values gemm(const Call& call) {
  const Node& node = call.node;
  within(std::ssize(call.sizes(0)), 2, 2, "input's count of axes");
  if (node.number("transA", 0) != 0) {
    refuse("it moves the batch away from the first axis");
  }
  const auto times = [&](const char* name, Constant tensor) {
    const auto factor = static_cast<float>(node.number(name, 1));
    if (factor != 1) {
      std::vector<float> values = call.budget.spend(tensor.sizes);
      std::ranges::transform(*tensor.values, values.begin(), [&](float x) { return x * factor; });
      tensor.values = make_constant(tensor.sizes, std::move(values)).values;
    }
    return tensor;
  };
  return {product(call, times("alpha", units_first(call, node.number("transB", 0) != 0)),
                  call.has(2) ? std::optional(times("beta", call.constant(2))) : std::nullopt)};
}

// Our pools leave their padding out. So padding that counts becomes a layer of its own, and
// rounding the output's size up becomes more padding, which is right for any size of image.
template <Pooling kPooling>
Values pool(const Call& call) {
  const Activations x = call.images(0);
  Window window = window_of(call.node, call.node.integers("kernel_shape"), x.view.shape());
  if (window.dilation != Extent{}) {
    refuse("a pool may not be dilated");
  }
  if (call.node.text("auto_pad", "") == "VALID" && call.node.number("ceil_mode", 0) != 0) {
    refuse("runtimes do not agree on auto_pad=VALID with ceil_mode");
  }
  if (window == Window{{}, {}, kValid}) {
    return {x};
  }
  LayerId input = x.layer;
  Margins own = margins(window, x.view.shape());
  const bool rounds_up = call.node.number("ceil_mode", 0) != 0 && window.padding != kSame;
  const Extent extra{std::min(window.stride.height - 1, window.kernel.height - 1 - own.bottom),
                     std::min(window.stride.width - 1, window.kernel.width - 1 - own.right)};
  if (call.node.number("count_include_pad", 0) != 0 && own != Margins{}) {
    input = call.draft.add({layer::Pad{own}, {input}});
    window.padding = own = {};
  }
  if (rounds_up) {
    own.bottom += std::max(extra.height, 0);
    own.right += std::max(extra.width, 0);
    window.padding = own;
  }
  return {call.add({layer::Pool{kPooling, window}, {input}})};
}

// One max pool takes a limited number of values, so the maximum of more is taken in stages.
Draft::Entry whole_pool(Draft& draft, Pooling pooling, LayerId input) {
  if (pooling == Pooling::kAverage) {
    return {layer::GlobalAvgPool{}, {input}};
  }
  Shape shape = draft[input].output;
  while (shape.height * shape.width > kMaxPoolTaps) {
    const auto height = static_cast<int>(std::min<int64_t>(shape.height, 16));
    const Extent stage{height,
                       static_cast<int>(std::min<int64_t>(shape.width, kMaxPoolTaps / height))};
    input = draft.add({layer::Pool{pooling, {stage, stage, kSame}}, {input}});
    shape = draft[input].output;
  }
  return {layer::Pool{pooling, {extent_of({shape.height, shape.width}, "image size"), {}, kValid}},
          {input}};
}

template <Pooling kPooling>
Values global_pool(const Call& call) {
  const Activations x = call.images(0);
  return {call.add(whole_pool(call.draft, kPooling, x.layer))};
}

// Reduces the rows alone, or the columns alone.
Activations reduce_one_side(const Call& call, Pooling pooling, int axis) {
  const Activations& x = call.activations(0);
  const Shape shape = x.view.shape();
  std::string layout = x.view.letters();
  const bool is_height = layout[axis - 1] == 'H';
  const Extent kernel =
      extent_of({is_height ? shape.height : 1, is_height ? 1 : shape.width}, "image size");
  layout.replace(axis - 1, 1, call.node.number("keepdims", 1) != 0 ? "1" : "");
  const LayerId pool = call.draft.add({layer::Pool{pooling, {kernel, {}, kValid}}, {x.layer}});
  return {pool, View(call.draft[pool].output, layout), pool};
}

// If a layer only reduced one side of its input, a reduction of the other may start from there.
LayerId before_one_side(const Draft& draft, LayerId id, Pooling pooling) {
  const auto* pool = std::get_if<layer::Pool>(&draft[id].kind);
  if (pool == nullptr || pool->pooling != Pooling::kAverage || pooling != Pooling::kAverage) {
    return id;
  }
  const Shape& input = draft[draft[id].inputs[0]].output;
  const auto is_side = [&](int64_t height, int64_t width) {
    return pool->window == Window{{static_cast<int>(height), static_cast<int>(width)}, {}, kValid};
  };
  return is_side(input.height, 1) || is_side(1, input.width) ? draft[id].inputs[0] : id;
}

template <Pooling kPooling>
Values reduce(const Call& call) {
  const Activations& x = call.activations(0);
  const Shape shape = x.view.shape();
  Sizes sizes = call.sizes(0);
  const Sizes axes = call.list(1, "axes");
  int64_t reduced = 1;
  for (const int64_t given : axes) {
    const int axis = axis_of(given, sizes.size());
    const bool has_channels = axis == 0 || (shape.channels > 1 && axis == x.view.channel_axis());
    reduced *= has_channels ? 0 : sizes[axis];
    sizes[axis] = call.node.number("keepdims", 1) != 0 ? 1 : 0;
  }
  if (axes.size() == 1 && reduced > 1 && reduced < shape.height * shape.width &&
      x.view.letters().find('?') == std::string::npos) {
    return {reduce_one_side(call, kPooling, axis_of(axes[0], sizes.size()))};
  }
  if (axes.empty() || reduced != shape.height * shape.width) {
    refuse(
        "it must reduce the height and the width. If it is part of a layer norm, export at opset "
        "17 or later");
  }
  std::erase(sizes, 0);
  return {
      call.add(whole_pool(call.draft, kPooling, before_one_side(call.draft, x.layer, kPooling)),
               View({.channels = shape.channels}, "C").reshaped({sizes.begin() + 1, sizes.end()}))};
}

Values dropout(const Call& call) {
  const bool trains = call.opset < 12 || (call.has(2) && call.constant(2).scalar() != 0);
  const double rate =
      as_written(call.has(1) ? call.constant(1).scalar() : call.node.number("ratio", 0.5));
  if (!trains || rate == 0) {
    return {call.value(0)};
  }
  if (!(rate > 0 && rate <= 0.999)) {
    refuse("its ratio must be from 0 to 0.999, not {:g}", rate);
  }
  const Activations& x = call.activations(0);
  return {call.add({layer::Dropout{rate}, {x.layer}}, x.view)};
}

// The loss takes the softmax.
Values softmax(const Call& call) {
  Activations x = call.activations(0);
  const Sizes sizes = call.sizes(0);
  const int axis = axis_of(call.node.integer("axis", call.opset < 13 ? 1 : -1), sizes.size());
  if (axis == 0 || sizes[axis] != x.view.shape().size()) {
    refuse(
        "it must be taken over the classes, at the end of the network, and not for attention or "
        "over splits");
  }
  x.are_probabilities = true;
  return {x};
}

}  // namespace

Operators layer_operators() {
  return {{"Conv", conv},
          {"Gemm", gemm},
          {"MatMul", matmul},
          {"ConvTranspose", conv_transpose},
          {"MaxPool", pool<Pooling::kMax>},
          {"AveragePool", pool<Pooling::kAverage>},
          {"GlobalMaxPool", global_pool<Pooling::kMax>},
          {"GlobalAveragePool", global_pool<Pooling::kAverage>},
          {"ReduceMax", reduce<Pooling::kMax>},
          {"ReduceMean", reduce<Pooling::kAverage>},
          {"Dropout", dropout},
          {"Softmax", softmax},
          {"LogSoftmax", softmax}};
}

}  // namespace cnnbench::onnx
