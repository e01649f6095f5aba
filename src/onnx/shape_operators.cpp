#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "error/error.h"
#include "onnx/importer.h"
#include "text/words.h"

// These operators make constants, or move values without changing them.
namespace cnnbench::onnx {
namespace {

Sizes counting(size_t count) {
  Sizes numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Values identity(const Call& call) {
  return {call.value(0)};
}

Values constant_node(const Call& call) {
  within(std::ssize(call.node.attributes), 1, 1, "count of attributes");
  const auto& [name, attribute] = *call.node.attributes.begin();
  if (attribute.tensor) {
    return {call.reader.read(*attribute.tensor)};
  }
  const bool is_integer = name.starts_with("value_int");
  if (!is_integer && !name.starts_with("value_float")) {
    refuse("its {} is not supported", quote(name));
  }
  const std::vector<double>& list = attribute.numbers;
  return {name.ends_with('s')
              ? make_constant({std::ssize(list)}, {list.begin(), list.end()}, is_integer)
              : make_constant({}, {static_cast<float>(call.node.number(name, 0))}, is_integer)};
}

Values constant_of_shape(const Call& call) {
  const auto found = call.node.attributes.find("value");
  const std::optional<StoredTensor> given =
      found != call.node.attributes.end() ? found->second.tensor : std::nullopt;
  const Constant one = given ? call.reader.read(*given) : make_constant({}, {0});
  const Sizes sizes = call.constant(0).integers();
  return {make_constant(sizes, call.budget.fill(sizes, static_cast<float>(one.scalar())),
                        one.is_integer)};
}

Values reduce_product(const Call& call) {
  const Constant& list = call.constant(0);
  within(list.rank(), 1, 1, "input's count of axes");
  const auto product = static_cast<float>(
      std::accumulate(list.values->begin(), list.values->end(), 1.0, std::multiplies()));
  return {make_constant(Sizes(call.node.number("keepdims", 1) != 0 ? 1 : 0, 1), {product},
                        list.is_integer)};
}

Values shape_node(const Call& call) {
  const Sizes sizes = call.sizes(0);
  const Range range = range_of(call.node.integer("start", 0), call.node.integer("end", kMaxRank), 1,
                               std::ssize(sizes));
  return {sliced(list_constant(sizes), 0, range, call.budget)};
}

// The precision of a run is set by its flags, so a cast between floating types does nothing.
Values cast(const Call& call) {
  const auto* like = call.get_if<Constant>(1);
  const int64_t type = call.node.integer("to", like != nullptr && like->is_integer ? 7 : 1);
  const bool to_integer = type != 1 && type != 10 && type != 11 && type != 16;
  if (const auto* from = call.get_if<Constant>(0)) {
    Constant constant = *from;
    constant.is_integer = to_integer;
    const auto convert = [&](double value, double) { return type == 9 && value != 0 ? 1 : value; };
    return {to_integer ? combined(constant, make_constant({}, {0}), call.budget, convert)
                       : constant};
  }
  if (to_integer) {
    refuse("it rounds to whole numbers");
  }
  return identity(call);
}

// A reshape that ends a shuffle of channels turns into that layer.
Value with_sizes(const Call& call, const Sizes& sizes) {
  if (count_of(sizes) != count_of(call.sizes(0))) {
    refuse("it gives a tensor of shape {} the shape {}", call.sizes(0), sizes);
  }
  if (const auto* from = call.get_if<Constant>(0)) {
    return Constant{sizes, from->values, from->is_integer, from->name};
  }
  Activations x = call.reshapable(0);
  if (sizes.size() == 1) {
    x.hides_batch = true;
    return x;
  }
  if (sizes.empty() || sizes[0] != call.batch) {
    refuse("the shape {} mixes the images of a batch", sizes);
  }
  x.view = x.view.reshaped({sizes.begin() + 1, sizes.end()});
  const auto groups = static_cast<int>(x.are_probabilities ? 0 : x.view.unshuffle());
  return groups > 0 ? call.add({layer::ChannelShuffle{groups}, {x.layer}}, x.view) : x;
}

Values reshape(const Call& call) {
  const Sizes before = call.sizes(0);
  Sizes sizes = call.constant(1).integers();
  for (size_t i = 0; i < std::min(sizes.size(), before.size()); ++i) {
    sizes[i] = sizes[i] == 0 && call.node.number("allowzero", 0) == 0 ? before[i] : sizes[i];
  }
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
    *open = 1;
    *open = count_of(before) / std::max<int64_t>(count_of(sizes), 1);
  }
  return {with_sizes(call, sizes)};
}

Values flatten(const Call& call) {
  const Sizes sizes = call.sizes(0);
  const int64_t given = call.node.integer("axis", 1);
  const auto axis = sizes.begin() + axis_of(given, sizes.size() + (given < 0 ? 0 : 1));
  return {with_sizes(call, {count_of({sizes.begin(), axis}), count_of({axis, sizes.end()})})};
}

Values squeeze(const Call& call) {
  Sizes sizes = call.sizes(0);
  const Sizes axes = call.list(1, "axes");
  for (const int64_t axis : axes) {
    sizes[axis_of(axis, sizes.size())] = -1;
  }
  // Without axes, a batch of one is not meant to go.
  const int kept = axes.empty() && call.get_if<Activations>(0) != nullptr ? 1 : 0;
  sizes.erase(std::remove(sizes.begin() + kept, sizes.end(), axes.empty() ? 1 : -1), sizes.end());
  return {with_sizes(call, sizes)};
}

Values unsqueeze(const Call& call) {
  Sizes sizes = call.sizes(0);
  Sizes axes = call.list(1, "axes");
  const size_t rank = sizes.size() + axes.size();
  std::ranges::for_each(axes, [&](int64_t& axis) { axis = axis_of(axis, rank); });
  std::ranges::sort(axes);
  for (const int64_t axis : axes) {
    sizes.insert(sizes.begin() + std::min(axis, std::ssize(sizes)), 1);
  }
  return {with_sizes(call, sizes)};
}

Values transpose(const Call& call) {
  const Sizes forwards = counting(call.sizes(0).size());
  const Sizes order = call.node.integers("perm", {forwards.rbegin(), forwards.rend()});
  if (const auto* from = call.get_if<Constant>(0)) {
    return {transposed(*from, order, call.budget)};
  }
  Activations x = call.activations(0);
  x.view = x.view.transposed(order);
  return {x};
}

Value part_along(const Call& call, const Value& from, int axis, Range range) {
  if (const auto* constant = std::get_if<Constant>(&from)) {
    return sliced(*constant, axis, range, call.budget);
  }
  call.activations(0);
  const auto& x = std::get<Activations>(from);
  if (range.step != 1 || range.count == 0) {
    refuse("it must take a plain range, with a step of one");
  }
  return padded(call, x, axis, -range.first,
                range.first + range.count - x.view.sizes(call.batch)[axis]);
}

Values slice(const Call& call) {
  Sizes sizes = call.sizes(0);
  const Sizes starts = call.list(1, "starts");
  const Sizes ends = call.list(2, "ends");
  const Sizes axes = call.list(3, "axes", counting(starts.size()));
  const Sizes steps = call.list(4, "steps", Sizes(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    refuse("its starts, ends, axes and steps differ in number");
  }
  Value result = call.value(0);
  for (size_t i = 0; i < starts.size(); ++i) {
    const int axis = axis_of(axes[i], sizes.size());
    const Range range = range_of(starts[i], ends[i], steps[i], sizes[axis]);
    result = part_along(call, result, axis, range);
    sizes[axis] = range.count;
  }
  return {result};
}

Values split_node(const Call& call) {
  const Sizes sizes = call.sizes(0);
  const int axis = axis_of(call.node.integer("axis", 0), sizes.size());
  const auto parts = std::max<int64_t>(std::ssize(call.node.outputs), 1);
  Values results;
  int64_t first = 0;
  for (const int64_t count :
       call.list(1, "split", Sizes(parts, (sizes[axis] + parts - 1) / parts))) {
    results.push_back(
        part_along(call, call.value(0), axis, range_of(first, first + count, 1, sizes[axis])));
    first += count;
  }
  return results;
}

// PyTorch writes as_strided as a Gather from the flattened batch. In plain order, that is a
// reshape.
Values gather_from_flat(const Call& call, Activations x, const Constant& indices) {
  call.budget.spend(indices.sizes);
  const std::vector<float>& places = *indices.values;
  if (indices.rank() < 2 || indices.sizes[0] != call.batch ||
      indices.count() != call.batch * x.view.shape().size() ||
      !std::ranges::equal(places, counting(places.size()),
                          [](float a, int64_t b) { return onnx::to_integer(a) == b; })) {
    refuse("it reorders the values of a batch");
  }
  x.hides_batch = false;
  x.view = x.view.reshaped({indices.sizes.begin() + 1, indices.sizes.end()});
  return {x};
}

Values gather(const Call& call) {
  const Constant& indices = call.constant(1);
  if (const auto* flat = call.get_if<Activations>(0); flat != nullptr && flat->hides_batch) {
    return gather_from_flat(call, *flat, indices);
  }
  Sizes sizes = call.sizes(0);
  const int axis = axis_of(call.node.integer("axis", 0), sizes.size());
  if (const auto* from = call.get_if<Constant>(0)) {
    return {gathered(*from, indices, axis, call.budget)};
  }
  const int64_t index = to_integer(indices.scalar());
  const Range one = range_of(index, index == -1 ? sizes[axis] : index + 1, 1, sizes[axis]);
  within(axis, 1, kMaxRank, "axis");
  Activations x = std::get<Activations>(part_along(call, call.value(0), axis, one));
  sizes.insert(sizes.erase(sizes.begin() + axis), indices.rank(), 1);
  x.view = x.view.reshaped({sizes.begin() + 1, sizes.end()});
  return {x};
}

Values concat(const Call& call) {
  const int axis = axis_of(call.node.integer("axis", 1), call.sizes(0).size());
  if (call.inputs.size() == 1) {
    return identity(call);
  }
  if (call.get_if<Constant>(0) != nullptr) {
    std::vector<Constant> parts;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      parts.push_back(call.constant(i));
    }
    return {concatenated(parts, axis, call.budget)};
  }
  const View& first = call.activations(0).view;
  Draft::Entry entry{layer::Concat{}};
  int64_t channels = 0;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Activations& x = call.activations(i);
    if (x.view != first.with_channels(axis, x.view.shape().channels)) {
      refuse("it joins tensors of shapes {} and {}", call.sizes(0), call.sizes(i));
    }
    entry.inputs.push_back(x.layer);
    channels += x.view.shape().channels;
  }
  within(std::ssize(entry.inputs), 2, 256, "count of inputs");
  return {call.add(entry, first.with_channels(axis, channels))};
}

}  // namespace

Operators shape_operators() {
  return {{"Identity", identity},
          {"Constant", constant_node},
          {"ConstantOfShape", constant_of_shape},
          {"ReduceProd", reduce_product},
          {"Shape", shape_node},
          {"Cast", cast},
          {"CastLike", cast},
          {"Reshape", reshape},
          {"Flatten", flatten},
          {"Squeeze", squeeze},
          {"Unsqueeze", unsqueeze},
          {"Transpose", transpose},
          {"Slice", slice},
          {"Split", split_node},
          {"Gather", gather},
          {"Concat", concat}};
}

}  // namespace cnnbench::onnx
