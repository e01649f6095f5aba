#include "graph/layer.h"

#include <algorithm>
#include <array>

#include "error/error.h"

namespace cnnbench {
namespace {

// Back ends keep the place of a window's maximum in one byte.
constexpr int64_t kMaxPoolTaps = 256;

int same_padding(int64_t size, int kernel, int stride) {
  const int64_t outputs = (size + stride - 1) / stride;
  return static_cast<int>(std::max<int64_t>((outputs - 1) * stride + kernel - size, 0));
}

Shape slide(const Window& window, const Shape& input, int64_t channels) {
  const Margins pad = margins(window, input);
  const auto [kernel_height, kernel_width] = window.kernel;
  if (std::max(pad.top, pad.bottom) >= kernel_height ||
      std::max(pad.left, pad.right) >= kernel_width) {
    refuse("its padding must be smaller than its {}x{} kernel", kernel_height, kernel_width);
  }
  const int64_t spare_height = input.height + pad.top + pad.bottom - kernel_height;
  const int64_t spare_width = input.width + pad.left + pad.right - kernel_width;
  if (spare_height < 0 || spare_width < 0) {
    refuse("its {}x{} kernel is larger than its input, {}", kernel_height, kernel_width,
           to_string(input));
  }
  return {spare_height / window.stride.height + 1, spare_width / window.stride.width + 1, channels};
}

Shape conv_shape(const layer::Conv& conv, const Shape& input) {
  if (input.channels % conv.groups != 0 || conv.filters % conv.groups != 0) {
    refuse("its {} groups must divide its {} input channels and its {} filters", conv.groups,
           input.channels, conv.filters);
  }
  return slide(conv.window, input, conv.filters);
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

}  // namespace

std::string type_name(const LayerKind& kind) {
  constexpr std::array kActivations = {"relu", "relu6", "sigmoid"};
  constexpr std::array kPoolings = {"max_pool", "avg_pool"};
  return std::visit(
      Match{[](const layer::Input&) { return "input"; }, [](const layer::Conv&) { return "conv"; },
            [](const layer::Dense&) { return "dense"; },
            [](const layer::BatchNorm&) { return "batch_norm"; },
            [&](const layer::Activate& a) { return kActivations[static_cast<int>(a.function)]; },
            [&](const layer::Pool& pool) { return kPoolings[static_cast<int>(pool.pooling)]; },
            [](const layer::GlobalAvgPool&) { return "global_avg_pool"; },
            [](const layer::Add&) { return "add"; }, [](const layer::Concat&) { return "concat"; },
            [](const layer::PadChannels&) { return "pad_channels"; },
            [](const layer::Dropout&) { return "dropout"; },
            [](const layer::Lrn&) { return "lrn"; }},
      kind);
}

Margins margins(const Window& window, const Shape& input) {
  if (const auto* given = std::get_if<Margins>(&window.padding)) {
    return *given;
  }
  const int rows = same_padding(input.height, window.kernel.height, window.stride.height);
  const int columns = same_padding(input.width, window.kernel.width, window.stride.width);
  return {rows / 2, rows - rows / 2, columns / 2, columns - columns / 2};
}

Shape output_shape(const LayerKind& kind, const std::vector<Shape>& inputs) {
  const bool joins =
      std::holds_alternative<layer::Add>(kind) || std::holds_alternative<layer::Concat>(kind);
  if (joins ? inputs.size() < 2 : inputs.size() != 1) {
    refuse("{} takes {}, not {}", type_name(kind), joins ? "two or more inputs" : "one input",
           inputs.size());
  }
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
            [&](const auto&) { return input; }},
      kind);
}

std::string to_string(const Shape& shape) {
  if (shape.height == 1 && shape.width == 1) {
    return std::to_string(shape.channels);
  }
  return fmt::format("{}x{}x{}", shape.height, shape.width, shape.channels);
}

}  // namespace cnnbench
