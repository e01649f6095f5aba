#include <fmt/ranges.h>

#include <algorithm>

#include "error/error.h"
#include "onnx/importer.h"
#include "text/words.h"

// These operators have weights or windows.
namespace cnnbench::onnx {
namespace {

Extent extent_of(const Sizes& list, const char* what) {
  if (list.size() != 2) {
    refuse("it works in {} dimensions, and only 2 are supported", list.size());
  }
  return {within(list[0], 1, kMaxWindow, what), within(list[1], 1, kMaxWindow, what)};
}

Window window_of(const Node& node, const Sizes& kernel, const Shape& input) {
  Window window{extent_of(kernel, "kernel"), extent_of(node.integers("strides", {1, 1}), "stride"),
                kValid, extent_of(node.integers("dilations", {1, 1}), "dilation")};
  const std::string_view rule = node.text("auto_pad", "NOTSET");
  if (rule.starts_with("SAME")) {
    window.padding = kSame;
    if (const Margins same = margins(window, input); rule == "SAME_LOWER") {
      window.padding = Margins{same.bottom, same.top, same.right, same.left};
    }
  } else if (const Sizes pads = node.integers("pads", {0, 0, 0, 0}); rule != "VALID") {
    within(std::ssize(pads), 4, 4, "count of pads");
    const auto side = [&](int i) { return within(pads[i], 0, kMaxWindow, "padding"); };
    window.padding = Margins{side(0), side(2), side(1), side(3)};
  }
  return window;
}

// A vector with a value for each channel. One value stands for all.
Constant per_channel(const Call& call, const Constant& vector, int64_t channels) {
  if (vector.count() != channels && vector.count() != 1) {
    refuse("it has {} values for {} channels", vector.count(), channels);
  }
  return strided(vector, {channels}, {vector.count() > 1 ? 1 : 0}, 0, call.budget);
}

// Keras pads in a node of its own. The convolution does that for free, if the margins fit.
void absorb_padding(const Draft& draft, LayerId& input, Window& window) {
  const auto* pad = std::get_if<layer::Pad>(&draft[input].kind);
  if (pad == nullptr || window.padding != kValid) {
    return;
  }
  const auto [top, bottom, left, right] = pad->margins;
  if (std::min({top, bottom, left, right}) >= 0 && std::max(top, bottom) < window.span().height &&
      std::max(left, right) < window.span().width) {
    window.padding = pad->margins;
    input = draft[input].inputs[0];
  }
}

Values conv(const Call& call) {
  const Constant& w = call.constant(1);
  if (w.rank() != 4) {
    refuse("it works in {} dimensions, and only 2 are supported", w.rank() - 2);
  }
  LayerId input = call.images(0).layer;
  const Shape shape = call.draft[input].output;
  layer::Conv conv{within(w.sizes[0], 1, kMaxCount, "filters"),
                   window_of(call.node, {w.sizes[2], w.sizes[3]}, shape),
                   within(call.node.integer("group", 1), 1, kMaxCount, "groups"), call.has(2)};
  if (w.sizes[1] * 1.0 * conv.groups != shape.channels) {
    refuse("its weights of shape {} do not fit {} channels", w.sizes, shape.channels);
  }
  absorb_padding(call.draft, input, conv.window);
  Draft::Entry entry{conv, {input}, {{"weight", transposed(w, {0, 2, 3, 1}, call.budget)}}};
  if (conv.bias) {
    entry.tensors["bias"] = per_channel(call, call.constant(2), conv.filters);
  }
  return {call.add(entry)};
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
  if (node.number("transA", 0) != 0 || node.number("alpha", 1) != 1 ||
      (call.has(2) && node.number("beta", 1) != 1)) {
    refuse("transA, alpha and beta must have their defaults");
  }
  return {product(call, units_first(call, node.number("transB", 0) != 0),
                  call.has(2) ? std::optional(call.constant(2)) : std::nullopt)};
}

double setting_of(const Node& node, const char* name, double fallback, double low, double high) {
  const double value = as_written(node.number(name, fallback));
  if (!(value >= low && value <= high)) {
    refuse("its {} must be from {:g} to {:g}, not {:g}", name, low, high, value);
  }
  return value;
}

Values batch_norm(const Call& call) {
  const Activations& x = call.activations(0);
  const int64_t channels = x.view.shape().channels;
  Draft::Entry entry{layer::BatchNorm{setting_of(call.node, "epsilon", 1e-5, 1e-12, 1),
                                      setting_of(call.node, "momentum", 0.9, 0, 1)},
                     {x.layer}};
  size_t input = 0;
  for (const char* role : {"gamma", "beta", "running_mean", "running_variance"}) {
    entry.tensors[role] = per_channel(call, call.constant(++input), channels);
  }
  return {call.add(entry, x.view.with_channels(axis_of(1, x.view.rank()), channels))};
}

Values layer_norm(const Call& call) {
  const Activations& x = call.activations(0);
  const int64_t channels = x.view.shape().channels;
  const Sizes sizes = call.sizes(0);
  const int first = axis_of(call.node.integer("axis", -1), sizes.size());
  if (x.view.channel_axis() < first || first == 0 ||
      count_of({sizes.begin() + first, sizes.end()}) != channels) {
    refuse("it must normalise over the channels alone");
  }
  const Constant beta = call.has(2) ? call.constant(2) : make_constant({}, {0});
  return {call.add({layer::LayerNorm{setting_of(call.node, "epsilon", 1e-5, 1e-12, 1)},
                    {x.layer},
                    {{"gamma", per_channel(call, call.constant(1), channels)},
                     {"beta", per_channel(call, beta, channels)}}},
                   x.view)};
}

Values lrn(const Call& call) {
  const int size = within(call.node.integer("size", 0), 1, 129, "size");
  if (size % 2 == 0) {
    refuse("its size must be odd");
  }
  return {call.add({layer::Lrn{size / 2, setting_of(call.node, "bias", 1, 1e-12, 1e6),
                               setting_of(call.node, "alpha", 1e-4, 0, 1e6) / size,
                               setting_of(call.node, "beta", 0.75, 0, 16)},
                    {call.images(0).layer}})};
}

// Our pools leave their padding out. So padding that counts becomes a layer of its own, and
// rounding the output's size up becomes more padding, which is right for any size of image.
template <Pooling kPooling>
Values pool(const Call& call) {
  const Activations& x = call.images(0);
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

LayerKind whole_pool(Pooling pooling, const Shape& input) {
  const Extent whole = extent_of({input.height, input.width}, "image size");
  return pooling == Pooling::kAverage ? LayerKind(layer::GlobalAvgPool{})
                                      : layer::Pool{pooling, {whole, {}, kValid}};
}

template <Pooling kPooling>
Values global_pool(const Call& call) {
  const Activations& x = call.images(0);
  return {call.add({whole_pool(kPooling, x.view.shape()), {x.layer}})};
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
  if (axes.empty() || reduced != shape.height * shape.width) {
    refuse(
        "it must reduce the height and the width. If it is part of a layer norm, export at opset "
        "17 or later");
  }
  std::erase(sizes, 0);
  return {
      call.add({whole_pool(kPooling, shape), {x.layer}},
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
    refuse("it must be taken over the classes, at the end of the network");
  }
  x.are_probabilities = true;
  return {x};
}

}  // namespace

Operators layer_operators() {
  return {{"Conv", conv},
          {"Gemm", gemm},
          {"MatMul", matmul},
          {"BatchNormalization", batch_norm},
          {"LayerNormalization", layer_norm},
          {"LRN", lrn},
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
