#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "error/error.h"
#include "onnx/importer.h"
#include "text/words.h"

// These operators pad, resize or move an image's pixels.
namespace cnnbench::onnx {
namespace {

// Adds a layer whose output has this layout.
Activations laid_out(Draft& draft, const LayerKind& kind, LayerId input, std::string_view layout) {
  const LayerId layer = draft.add({kind, {input}});
  return {layer, View(draft[layer].output, layout), layer};
}

std::string_view layout_of_image(const Activations& x) {
  if (x.view.image_layout().empty()) {
    refuse("its input's axes are not the height, the width and the channels");
  }
  return x.view.image_layout();
}

// `names` are those of the enumerators, in order.
template <class Enum>
Enum choice_of(const Node& node, const char* attribute, const auto& names, const char* fallback) {
  const std::string_view name = node.text(attribute, fallback);
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    refuse("its {} {} is not supported", attribute, quote(name));
  }
  return static_cast<Enum>(found - names.begin());
}

Sizes all_axes(const Activations& x) {
  Sizes axes(x.view.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Values pad(const Call& call) {
  Activations x = with_real_pixels(call.draft, call.activations(0));
  const Sizes pads = call.list(1, "pads");
  const Sizes axes = call.list(3, "axes", all_axes(x));
  const auto mode =
      choice_of<PadMode>(call.node, "mode", std::array{"constant", "reflect", "edge"}, "constant");
  const double value = call.has(2) ? call.constant(2).scalar() : call.node.number("value", 0);
  if ((mode == PadMode::kZeros && value != 0) || pads.size() != 2 * axes.size()) {
    refuse("it must pad with zeros or with the image's own pixels, on both sides of each axis");
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    x = padded(call, x, axis_of(axes[i], x.view.rank()), pads[i], pads[axes.size() + i], mode);
  }
  return {x};
}

// `targets` are the sizes or the scales of `axes`.
Activations resized(const Call& call, const Activations& x, layer::Resize resize, const Sizes& axes,
                    const std::vector<double>& targets, bool are_sizes) {
  const std::string letters = "N" + std::string(layout_of_image(x));
  const Sizes before = x.view.sizes(call.batch);
  const Shape& shape = x.view.shape();
  within(std::ssize(targets), std::ssize(axes), std::ssize(axes), "count of sizes or scales");
  resize.scale = {1, 1};
  resize.size = are_sizes ? Extent{static_cast<int>(shape.height), static_cast<int>(shape.width)}
                          : Extent{0, 0};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axis_of(axes[i], before.size());
    const bool is_height = letters[axis] == 'H';
    if (!is_height && letters[axis] != 'W') {
      if (targets[i] != (are_sizes ? static_cast<double>(before[axis]) : 1)) {
        refuse("it may change only the height and the width");
      }
    } else if (are_sizes) {
      (is_height ? resize.size.height : resize.size.width) =
          within(to_integer(targets[i]), 1, kMaxCount, "size");
    } else if (targets[i] >= 1.0 / kMaxWindow && targets[i] <= kMaxWindow) {
      resize.scale[is_height ? 0 : 1] = targets[i];
    } else {
      refuse("its scale of {:g} is past the limits", targets[i]);
    }
  }
  resize.scale = are_sizes ? layer::Resize{}.scale : resize.scale;
  return laid_out(call.draft, resize, x.layer, letters.substr(1));
}

std::vector<double> numbers_of(const Call& call, size_t input) {
  const Constant& list = call.constant(input);
  within(list.count(), 0, kMaxRank, "count of sizes or scales");
  return {list.values->begin(), list.values->end()};
}

// Upsample, and Resize before opset 11, have only scales and one rule for the coordinates.
Values resize(const Call& call) {
  const Node& node = call.node;
  const Activations x = with_real_pixels(call.draft, call.activations(0));
  if (node.text("keep_aspect_ratio_policy", "stretch") != "stretch" ||
      node.number("antialias", 0) != 0) {
    refuse("antialias and keep_aspect_ratio_policy must have their defaults");
  }
  layer::Resize layer{
      .mode = choice_of<Interpolation>(node, "mode", std::array{"nearest", "linear"}, "nearest")};
  const bool is_nearest = layer.mode == Interpolation::kNearest;
  if (call.opset < 11 || node.type == "Upsample") {
    const auto stated = node.attributes.find("scales");
    const std::vector<double> scales =
        stated != node.attributes.end() ? stated->second.numbers : numbers_of(call, 1);
    if (is_nearest && std::ranges::any_of(scales, [](double scale) { return scale < 1; })) {
      refuse("opset 10 does not say how to round when it shrinks an image");
    }
    layer.coordinates = Coordinates::kAsymmetric;
    layer.rounding = is_nearest ? Rounding::kFloor : layer.rounding;
    return {resized(call, x, layer, all_axes(x), scales, false)};
  }
  layer.coordinates =
      choice_of<Coordinates>(node, "coordinate_transformation_mode", kCoordinates, "half_pixel");
  if (is_nearest) {
    layer.rounding = choice_of<Rounding>(node, "nearest_mode", kRoundings, "round_prefer_floor");
  }
  const bool has_sizes = call.has(3) && call.constant(3).count() > 0;
  return {resized(call, x, layer, node.integers("axes", all_axes(x)),
                  numbers_of(call, has_sizes ? 3 : 2), has_sizes)};
}

Values expand(const Call& call) {
  const Sizes wanted = call.constant(1).integers();
  if (const auto* from = call.get_if<Constant>(0)) {
    return {broadcast(*from, wanted, call.budget)};
  }
  const Activations& x = call.activations(0);
  const Sizes before = call.sizes(0);
  within(std::ssize(wanted), 0, std::ssize(before), "count of axes");
  Sizes sizes = before;
  for (size_t i = 0, axis = sizes.size() - wanted.size(); i < wanted.size(); ++i, ++axis) {
    if (sizes[axis] != 1 && wanted[i] != 1 && wanted[i] != sizes[axis]) {
      refuse("the shapes {} and {} do not broadcast", before, wanted);
    }
    sizes[axis] = wanted[i] == 1 ? sizes[axis] : wanted[i];
  }
  return {sizes == before ? x
                          : resized(call, x, {}, all_axes(x), {sizes.begin(), sizes.end()}, true)};
}

// Keras enlarges an image by adding an axis of size one after its rows or columns, and tiling that.
Values tile(const Call& call) {
  Activations x = call.activations(0);
  Sizes sizes = call.sizes(0);
  const Sizes repeats = call.constant(1).integers();
  const auto axis = std::ranges::max_element(repeats) - repeats.begin();
  if (repeats.size() != sizes.size() || std::ranges::count(repeats, 1) + 1 != std::ssize(sizes) ||
      axis < 2 || sizes[axis] != 1) {
    refuse("it may only repeat each row or each column");
  }
  Sizes squeezed(sizes.begin() + 1, sizes.end());
  squeezed.erase(squeezed.begin() + axis - 1);
  x.view = x.view.reshaped(squeezed);
  const std::string layout(layout_of_image(x));
  if (layout[axis - 2] == 'C') {
    refuse("it may only repeat each row or each column");
  }
  sizes[axis] = within(repeats[axis], 2, kMaxWindow, "count of repeats");
  const size_t side = layout[axis - 2] == 'H' ? 0 : 1;
  layer::Resize resize{.scale = {1, 1}};
  // The rows and the columns share one layer.
  if (const auto* earlier = std::get_if<layer::Resize>(&call.draft[x.layer].kind);
      earlier != nullptr && earlier->scale[side] == 1 && earlier->scale[1 - side] >= 1 &&
      *earlier == layer::Resize{.scale = earlier->scale}) {
    resize = *earlier;
    x.layer = call.draft[x.layer].inputs[0];
  }
  resize.scale[side] = static_cast<double>(sizes[axis]);
  Activations y = laid_out(call.draft, resize, x.layer, layout);
  y.view = y.view.reshaped({sizes.begin() + 1, sizes.end()});
  return {y};
}

template <class Layer>
Values move_blocks(const Call& call) {
  const int side = within(call.node.integer("blocksize", 0), 1, kMaxWindow, "block");
  const Layer layer{{side, side}, choice_of<BlockOrder>(call.node, "mode", kBlockOrders, "DCR")};
  return {laid_out(call.draft, layer, call.images(0).layer, "CHW")};
}

// Returns `x` as it is, unless it has been reshaped and transposed as a space to depth would do.
Activations with_real_depth(Draft& draft, const Activations& x, const Sizes& sizes) {
  const Shape& own = x.view.shape();
  const int64_t rows = own.height / sizes[1];
  const int64_t columns = own.width / sizes[2];
  if (rows * sizes[1] != own.height || columns * sizes[2] != own.width || rows * columns == 1 ||
      std::max(rows, columns) > kMaxWindow) {
    return x;
  }
  const View blocks = View(own, "CHW").reshaped({own.channels, sizes[1], rows, sizes[2], columns});
  const std::array views = {blocks.transposed({0, 3, 5, 1, 2, 4}),
                            blocks.transposed({0, 1, 3, 5, 2, 4})};
  for (const BlockOrder order : {BlockOrder::kDcr, BlockOrder::kCrd}) {
    if (x.view == views[static_cast<int>(order)].reshaped(sizes)) {
      const Extent block{static_cast<int>(rows), static_cast<int>(columns)};
      return laid_out(draft, layer::SpaceToDepth{block, order}, x.layer, "CHW");
    }
  }
  return x;
}

}  // namespace

Activations padded(const Call& call, const Activations& x, int axis, int64_t before, int64_t after,
                   PadMode mode) {
  const int64_t size = x.view.sizes(call.batch)[axis];
  if (before == 0 && after == 0) {
    return x;
  }
  const std::string_view layout = x.view.image_layout();
  // One channel is like any other axis of size one, so there the layout decides.
  const bool is_side = axis > 0 && !layout.empty() && layout[axis - 1] != 'C';
  if (x.view.runs_over(axis, 'C') && !is_side && mode == PadMode::kZeros) {
    const int count = within(size + before + after, 1, kMaxCount, "count of channels");
    const int first = within(std::abs(before), 0, kMaxCount, "first channel");
    const LayerKind kind = before <= 0 && after <= 0
                               ? LayerKind(layer::SliceChannels{first, count})
                               : layer::PadChannels{within(before, 0, kMaxCount, "padding"),
                                                    within(after, 0, kMaxCount, "padding")};
    return call.add({kind, {x.layer}}, x.view.with_channels(axis, count));
  }
  if (!is_side) {
    refuse("it works along axis {}, which is not the height{}", axis,
           mode == PadMode::kZeros ? ", the width or the channels" : " or the width");
  }
  // The rows and the columns share one layer.
  const auto* earlier = std::get_if<layer::Pad>(&call.draft[x.layer].kind);
  Margins margins = earlier != nullptr ? earlier->margins : Margins{};
  const bool is_height = layout[axis - 1] == 'H';
  const bool joins = earlier != nullptr && earlier->mode == mode &&
                     (is_height ? margins.top == 0 && margins.bottom == 0
                                : margins.left == 0 && margins.right == 0);
  margins = joins ? margins : Margins{};
  (is_height ? margins.top : margins.left) = within(before, -kMaxWindow, kMaxWindow, "padding");
  (is_height ? margins.bottom : margins.right) = within(after, -kMaxWindow, kMaxWindow, "padding");
  return laid_out(call.draft, layer::Pad{margins, mode},
                  joins ? call.draft[x.layer].inputs[0] : x.layer, layout);
}

Activations spread_over(const Call& call, const Activations& gate, const View& like) {
  const Shape& shape = like.shape();
  const Extent size{static_cast<int>(shape.height), static_cast<int>(shape.width)};
  return call.add({layer::Resize{size}, {gate.layer}}, like);
}

Activations with_real_features(Draft& draft, const Activations& x) {
  const Shape& shape = x.view.shape();
  if (x.view.rank() != 2 || shape.size() == shape.channels ||
      std::max(shape.height, shape.width) > kMaxWindow || shape.size() > kMaxCount) {
    return x;
  }
  const Extent whole{static_cast<int>(shape.height), static_cast<int>(shape.width)};
  for (const auto& [layout, order] :
       {std::pair{"HWC", BlockOrder::kDcr}, {"CHW", BlockOrder::kCrd}}) {
    if (x.view == View(shape, layout).reshaped({shape.size()})) {
      return laid_out(draft, layer::SpaceToDepth{whole, order}, x.layer, "C");
    }
  }
  return x;
}

// Exporters also write a depth to space, and its inverse, as a reshape, a transpose and another
// reshape.
Activations with_real_pixels(Draft& draft, const Activations& x) {
  const Shape& own = x.view.shape();
  Sizes sizes = x.view.sizes(1);
  sizes.erase(sizes.begin());
  if (sizes.size() < 2 || sizes.size() > 3 ||
      (x.view.rank() == 4 && !x.view.image_layout().empty())) {
    return x;
  }
  if (sizes.size() == 3 && sizes[0] > own.channels) {
    return with_real_depth(draft, x, sizes);
  }
  const Shape image{sizes.size() == 3 ? sizes[1] : 1, sizes.back(), sizes[0]};
  const int64_t rows = image.height / own.height;
  const int64_t columns = image.width / own.width;
  if (rows * own.height != image.height || columns * own.width != image.width ||
      rows * columns == 1 || std::max(rows, columns) > kMaxWindow) {
    return x;
  }
  const View planes(own, "CHW");
  const std::array views = {planes.reshaped({rows, columns, image.channels, own.height, own.width})
                                .transposed({0, 3, 4, 1, 5, 2}),
                            planes.reshaped({image.channels, rows, columns, own.height, own.width})
                                .transposed({0, 1, 4, 2, 5, 3})};
  for (const BlockOrder order : {BlockOrder::kDcr, BlockOrder::kCrd}) {
    if (x.view == views[static_cast<int>(order)].reshaped(sizes)) {
      const Extent block{static_cast<int>(rows), static_cast<int>(columns)};
      return laid_out(draft, layer::DepthToSpace{block, order}, x.layer,
                      sizes.size() == 3 ? "CHW" : "CW");
    }
  }
  return x;
}

Operators pixel_operators() {
  return {{"Pad", pad},
          {"Resize", resize},
          {"Upsample", resize},
          {"Expand", expand},
          {"Tile", tile},
          {"DepthToSpace", move_blocks<layer::DepthToSpace>},
          {"SpaceToDepth", move_blocks<layer::SpaceToDepth>}};
}

}  // namespace cnnbench::onnx
