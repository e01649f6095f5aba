#include "graph/layer.h"

#include <algorithm>
#include <array>

#include "error/error.h"

namespace cnnbench {
namespace {

// Back ends keep the place of a window's maximum in one byte.

int same_padding(int64_t size, int kernel, int stride) {
  const int64_t outputs = (size + stride - 1) / stride;
  return static_cast<int>(std::max<int64_t>((outputs - 1) * stride + kernel - size, 0));
}

void require_narrow_padding(const Window& window, const Margins& pad) {
  const auto [kernel_height, kernel_width] = window.span();
  if (std::max(pad.top, pad.bottom) >= kernel_height ||
      std::max(pad.left, pad.right) >= kernel_width) {
    refuse("its padding must be smaller than its {}x{} kernel", kernel_height, kernel_width);
  }
}

Shape slide(const Window& window, const Shape& input, int64_t channels) {
  const Margins pad = margins(window, input);
  const auto [kernel_height, kernel_width] = window.span();
  require_narrow_padding(window, pad);
  const int64_t spare_height = input.height + pad.top + pad.bottom - kernel_height;
  const int64_t spare_width = input.width + pad.left + pad.right - kernel_width;
  if (spare_height < 0 || spare_width < 0) {
    refuse("its {}x{} kernel is larger than its input, {}", kernel_height, kernel_width,
           to_string(input));
  }
  return {spare_height / window.stride.height + 1, spare_width / window.stride.width + 1, channels};
}

void require_whole_groups(const auto& conv, const Shape& input) {
  if (input.channels % conv.groups != 0 || conv.filters % conv.groups != 0) {
    refuse("its {} groups must divide its {} input channels and its {} filters", conv.groups,
           input.channels, conv.filters);
  }
}

Shape conv_shape(const layer::Conv& conv, const Shape& input) {
  require_whole_groups(conv, input);
  return slide(conv.window, input, conv.filters);
}

Shape transposed_shape(const layer::ConvTranspose& conv, const Shape& input) {
  require_whole_groups(conv, input);
  const auto& [kernel, stride, padding, dilation] = conv.window;
  const Extent extra = conv.output_padding;
  if (extra.height >= stride.height || extra.width >= stride.width ||
      (padding == kSame && extra != Extent{0, 0})) {
    refuse(R"(its output_padding must be smaller than its stride, and zero with "same" padding)");
  }
  if (padding == kSame) {
    return {input.height * stride.height, input.width * stride.width, conv.filters};
  }
  const Margins pad = std::get<Margins>(padding);
  const Extent span = conv.window.span();
  require_narrow_padding(conv.window, pad);
  const Shape output{
      (input.height - 1) * stride.height + span.height - pad.top - pad.bottom + extra.height,
      (input.width - 1) * stride.width + span.width - pad.left - pad.right + extra.width,
      conv.filters};
  if (std::min(output.height, output.width) < 1) {
    refuse("its padding crops away the whole of its output");
  }
  return output;
}

// The product is in fp32, as in ONNX Runtime, so that a scale of 1.4 takes 5 pixels to 7.
Shape resized_shape(const layer::Resize& resize, const Shape& input) {
  if (resize.has_size()) {
    return {resize.size.height, resize.size.width, input.channels};
  }
  const auto scaled = [&](int64_t size, double scale) {
    const float product = static_cast<float>(size) * static_cast<float>(scale);
    if (product < 1) {
      refuse("its scale of {:g} leaves nothing of its input, {}", scale, to_string(input));
    }
    return static_cast<int64_t>(product);
  };
  return {scaled(input.height, resize.scale[0]), scaled(input.width, resize.scale[1]),
          input.channels};
}

Shape spread_shape(const Extent& block, const Shape& input) {
  const int pixels = block.height * block.width;
  if (input.channels % pixels != 0) {
    refuse("the {} pixels of its block must divide its {} channels", pixels, input.channels);
  }
  return {input.height * block.height, input.width * block.width, input.channels / pixels};
}

Shape stacked_shape(const Extent& block, const Shape& input) {
  if (input.height % block.height != 0 || input.width % block.width != 0) {
    refuse("its {}x{} block must divide its input, {}", block.height, block.width,
           to_string(input));
  }
  return {input.height / block.height, input.width / block.width,
          input.channels * block.height * block.width};
}

Shape pool_shape(const layer::Pool& pool, const Shape& input) {
  const int64_t taps = int64_t{pool.window.kernel.height} * pool.window.kernel.width;
  if (pool.pooling == Pooling::kMax && taps > kMaxPoolTaps) {
    refuse("its window of {} values is past the limit of {}", taps, kMaxPoolTaps);
  }
  return slide(pool.window, input, input.channels);
}

Shape sum_shape(const std::vector<Shape>& inputs) {
  for (const Shape& input : inputs) {
    if (input != inputs[0]) {
      refuse("it adds different shapes, {} and {}", to_string(inputs[0]), to_string(input));
    }
  }
  return inputs[0];
}

Shape concat_shape(const std::vector<Shape>& inputs) {
  Shape output{inputs[0].height, inputs[0].width, 0};
  for (const Shape& input : inputs) {
    if (input.height != output.height || input.width != output.width) {
      refuse("it joins different sizes, {} and {}", to_string(inputs[0]), to_string(input));
    }
    output.channels += input.channels;
  }
  return output;
}

Shape product_shape(const Shape& a, const Shape& b) {
  const auto scales = [](const Shape& gate, const Shape& x) {
    return gate == Shape{.channels = x.channels};
  };
  if (a != b && !scales(a, b) && !scales(b, a)) {
    refuse("it multiplies {} by {}, but they must be alike, or one must be 1x1xchannels",
           to_string(a), to_string(b));
  }
  return scales(a, b) ? b : a;
}

Shape slice_shape(const layer::SliceChannels& slice, const Shape& input) {
  if (slice.first + slice.count > input.channels) {
    refuse("it takes channels {} to {} of an input with {}", slice.first,
           slice.first + slice.count - 1, input.channels);
  }
  return {input.height, input.width, slice.count};
}

Shape grouped_shape(int groups, const Shape& input) {
  if (input.channels % groups != 0) {
    refuse("its {} groups must divide its {} channels", groups, input.channels);
  }
  return input;
}

Shape padded_shape(const layer::Pad& layer, const Shape& input) {
  const Margins& pad = layer.margins;
  if (layer.mode != PadMode::kZeros && std::min({pad.top, pad.bottom, pad.left, pad.right}) < 0) {
    refuse("only padding with zeros may be negative");
  }
  if (layer.mode == PadMode::kReflect && (std::max(pad.top, pad.bottom) >= input.height ||
                                          std::max(pad.left, pad.right) >= input.width)) {
    refuse("its reflected padding must be smaller than its input of {} x {} pixels", input.height,
           input.width);
  }
  const auto cropped = [](int before, int after) {
    return -std::min({before, after, before + after});
  };
  if (cropped(pad.top, pad.bottom) >= input.height || cropped(pad.left, pad.right) >= input.width) {
    refuse("it crops away the whole of its input, {}", to_string(input));
  }
  return {input.height + pad.top + pad.bottom, input.width + pad.left + pad.right, input.channels};
}

void require_input_count(const LayerKind& kind, size_t count) {
  const bool joins =
      std::holds_alternative<layer::Add>(kind) || std::holds_alternative<layer::Concat>(kind);
  const bool pairs = std::holds_alternative<layer::Mul>(kind);
  if (joins ? count < 2 : count != (pairs ? 2 : 1)) {
    refuse("{} takes {}, not {}", type_name(kind),
           joins ? "two or more inputs" : (pairs ? "two inputs" : "one input"), count);
  }
}

}  // namespace

std::vector<layer::Activate> all_activations() {
#define CNNBENCH_LAYER(enumerator, name, alpha, ...) {Activation::enumerator, alpha},
  return {CNNBENCH_ACTIVATIONS(CNNBENCH_LAYER)};
#undef CNNBENCH_LAYER
}

std::string type_name(const LayerKind& kind) {
#define CNNBENCH_NAME(enumerator, name, ...) name,
  constexpr std::array kActivations = {"identity", CNNBENCH_ACTIVATIONS(CNNBENCH_NAME)};
#undef CNNBENCH_NAME
  constexpr std::array kPoolings = {"max_pool", "avg_pool"};
  return std::visit(
      Match{[](const layer::Input&) { return "input"; },
            [](const layer::Conv&) { return "conv"; },
            [](const layer::Dense&) { return "dense"; },
            [](const layer::BatchNorm&) { return "batch_norm"; },
            [&](const layer::Activate& a) { return kActivations[static_cast<int>(a.function)]; },
            [&](const layer::Pool& pool) { return kPoolings[static_cast<int>(pool.pooling)]; },
            [](const layer::GlobalAvgPool&) { return "global_avg_pool"; },
            [](const layer::Add&) { return "add"; },
            [](const layer::Concat&) { return "concat"; },
            [](const layer::PadChannels&) { return "pad_channels"; },
            [](const layer::Dropout&) { return "dropout"; },
            [](const layer::Lrn&) { return "lrn"; },
            [](const layer::Mul&) { return "mul"; },
            [](const layer::LayerNorm&) { return "layer_norm"; },
            [](const layer::Scale&) { return "scale"; },
            [](const layer::Bias&) { return "bias"; },
            [](const layer::DropPath&) { return "drop_path"; },
            [](const layer::SliceChannels&) { return "slice_channels"; },
            [](const layer::ChannelShuffle&) { return "channel_shuffle"; },
            [](const layer::Pad&) { return "pad"; },
            [](const layer::ConvTranspose&) { return "conv_transpose"; },
            [](const layer::Resize&) { return "resize"; },
            [](const layer::DepthToSpace&) { return "depth_to_space"; },
            [](const layer::SpaceToDepth&) { return "space_to_depth"; },
            [](const layer::GroupNorm&) { return "group_norm"; },
            [](const layer::Prelu&) { return "prelu"; }},
      kind);
}

Margins margins(const Window& window, const Shape& input) {
  if (const auto* given = std::get_if<Margins>(&window.padding)) {
    return *given;
  }
  const int rows = same_padding(input.height, window.span().height, window.stride.height);
  const int columns = same_padding(input.width, window.span().width, window.stride.width);
  return {rows / 2, rows - rows / 2, columns / 2, columns - columns / 2};
}

Shape output_shape(const LayerKind& kind, const std::vector<Shape>& inputs) {
  require_input_count(kind, inputs.size());
  const Shape& input = inputs[0];
  return std::visit(
      Match{[&](const layer::Conv& conv) { return conv_shape(conv, input); },
            [&](const layer::Dense& dense) { return Shape{.channels = dense.units}; },
            [&](const layer::Pool& pool) { return pool_shape(pool, input); },
            [&](const layer::GlobalAvgPool&) { return Shape{.channels = input.channels}; },
            [&](const layer::Add&) { return sum_shape(inputs); },
            [&](const layer::Concat&) { return concat_shape(inputs); },
            [&](const layer::PadChannels& pad) {
              return Shape{input.height, input.width, input.channels + pad.before + pad.after};
            },
            [&](const layer::Mul&) { return product_shape(input, inputs[1]); },
            [&](const layer::SliceChannels& slice) { return slice_shape(slice, input); },
            [&](const layer::ChannelShuffle& s) { return grouped_shape(s.groups, input); },
            [&](const layer::Pad& pad) { return padded_shape(pad, input); },
            [&](const layer::ConvTranspose& conv) { return transposed_shape(conv, input); },
            [&](const layer::Resize& resize) { return resized_shape(resize, input); },
            [&](const layer::DepthToSpace& s) { return spread_shape(s.block, input); },
            [&](const layer::SpaceToDepth& s) { return stacked_shape(s.block, input); },
            [&](const layer::GroupNorm& norm) { return grouped_shape(norm.groups, input); },
            [&](const auto&) { return input; }},
      kind);
}

double weight_count(const LayerKind& kind, const Shape& input) {
  const auto channels = static_cast<double>(input.channels);
  return std::visit(
      [&]<class Kind>(const Kind& s) -> double {
        if constexpr (std::is_same_v<Kind, layer::Dense>) {
          return channels * input.height * input.width * s.units;
        } else if constexpr (requires { s.filters; }) {
          return channels / s.groups * s.window.kernel.height * s.window.kernel.width * s.filters;
        } else {
          return 0;
        }
      },
      kind);
}

double mac_count(const LayerKind& kind, const Shape& input, const Shape& output) {
  const Shape& places = std::holds_alternative<layer::ConvTranspose>(kind) ? input : output;
  return weight_count(kind, input) * places.height * places.width;
}

std::string to_string(const Shape& shape) {
  if (shape.height == 1 && shape.width == 1) {
    return std::to_string(shape.channels);
  }
  return fmt::format("{}x{}x{}", shape.height, shape.width, shape.channels);
}

}  // namespace cnnbench
