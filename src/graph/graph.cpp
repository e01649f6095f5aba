#include "graph/graph.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr size_t kMaxNameBytes = 128;
constexpr double kMaxLayerMacs = 1e14;

// The count is a double, so that it can be checked against its limit without overflowing.
double values(const Shape& shape) {
  return static_cast<double>(shape.height) * shape.width * shape.channels;
}

// Counts a layer's parameters other than its weights.
int64_t vector_parameters(const Layer& layer) {
  const int64_t c = layer.output.channels;
  return std::visit(Match{[&](const layer::Conv& conv) { return conv.bias ? c : 0; },
                          [&](const layer::ConvTranspose& conv) { return conv.bias ? c : 0; },
                          [&](const layer::Dense& dense) { return dense.bias ? c : 0; },
                          [&](const layer::BatchNorm& norm) { return norm.scale ? 2 * c : c; },
                          [&](const layer::LayerNorm&) { return 2 * c; },
                          [&](const layer::GroupNorm& norm) { return norm.affine ? 2 * c : 0; },
                          [&](const layer::Prelu& prelu) { return prelu.shared ? 1 : c; },
                          [&](const layer::Scale& scale) { return scale.trained ? c : 0; },
                          [&](const layer::Bias& bias) { return bias.trained ? c : 0; },
                          [](const auto&) { return int64_t{0}; }},
                    layer.kind);
}

bool averages_all(const LayerKind& kind, const Shape& input) {
  const auto* pool = std::get_if<layer::Pool>(&kind);
  return pool != nullptr && pool->pooling == Pooling::kAverage && pool->window.padding == kValid &&
         pool->window.kernel.height == input.height && pool->window.kernel.width == input.width;
}

// A resize to a given size is meant to meet an earlier layer, such as a skip connection or the
// input. So it follows the last layer that had its size, or else it keeps its ratio.
Extent rescaled_size(const Graph& before, const Graph& now, LayerId id) {
  const Shape& own = before[id].output;
  for (LayerId other = id - 1; other >= 0; --other) {
    if (before[other].output.height == own.height && before[other].output.width == own.width) {
      return {static_cast<int>(now[other].output.height),
              static_cast<int>(now[other].output.width)};
    }
  }
  const LayerId input = before[id].inputs[0];
  const auto side = [&](int64_t Shape::*size) {
    const double ratio = 1.0 * (now[input].output.*size) / (before[input].output.*size);
    return static_cast<int>(std::clamp<double>(std::round(ratio * (own.*size)), 1, kMaxCount));
  };
  return {side(&Shape::height), side(&Shape::width)};
}

void require_within(double count, double limit, const char* what) {
  if (count > limit) {
    refuse("{:.3g} {} are past the limit of {}", count, what,
           with_commas(static_cast<int64_t>(limit)));
  }
}

// A pool that reduces all the rows, or all the columns, goes on doing so.
void follow_whole_sides(Window& window, const Shape& before, const Shape& now) {
  const bool has_rows = window.kernel.height == before.height;
  const bool has_columns = window.kernel.width == before.width;
  if (window.stride != Extent{} || margins(window, before) != Margins{}) {
    return;
  }
  if (has_rows && (has_columns || before.height > 1)) {
    window.kernel.height = static_cast<int>(now.height);
  }
  if (has_columns && (has_rows || before.width > 1)) {
    window.kernel.width = static_cast<int>(now.width);
  }
}

}  // namespace

void require_plain_name(const std::string& name) {
  const auto is_control = [](unsigned char letter) { return std::iscntrl(letter) != 0; };
  if (name.empty() || name.size() > kMaxNameBytes ||
      std::any_of(name.begin(), name.end(), is_control)) {
    refuse("a name must have 1 to {} bytes and no control characters", kMaxNameBytes);
  }
}

Graph::Graph(Shape input) : layers_{{"input", layer::Input{}, {}, input}}, ids_{{"input", 0}} {
  require_within(values(input), kMaxTensorValues, "input values an image");
}

LayerId Graph::add(const std::string& name, const LayerKind& kind, std::vector<LayerId> inputs) {
  Layer layer{name, kind, inputs.empty() ? std::vector{last()} : std::move(inputs), {}};
  try {
    require_within(static_cast<double>(layers_.size()), kMaxLayers, "layers");
    require_plain_name(name);
    if (ids_.contains(name)) {
      refuse("the name is already taken");
    }
    if (name.starts_with("grad.") || name.starts_with("updated.")) {
      refuse("names that start with 'grad.' or 'updated.' are kept for step dumps");
    }
    std::vector<Shape> shapes;
    for (const LayerId input : layer.inputs) {
      shapes.push_back(layers_.at(input).output);
    }
    layer.output = output_shape(kind, shapes);
    require_within(values(layer.output), kMaxTensorValues, "output values an image");
    require_within(weight_count(kind, shapes[0]), kMaxTensorValues, "weights");
    require_within(mac_count(kind, shapes[0], layer.output), kMaxLayerMacs,
                   "multiply-adds an image");
  } catch (const Error& error) {
    refuse("layer {}: {}", quote(name), error.what());
  }
  layers_.push_back(std::move(layer));
  ids_[name] = last();
  return last();
}

void Graph::set_outputs(std::vector<GraphOutput> outputs) {
  require_within(static_cast<double>(outputs.size()), kMaxOutputs, "outputs");
  std::vector<bool> is_read(layers_.size());
  for (const auto& [id, name] : outputs) {
    if (id == kInputLayer || is_read[id]) {
      refuse("the output {} is {}", quote(name), id == kInputLayer ? "the input" : "named twice");
    }
    is_read[id] = true;
  }
  for (LayerId id = last(); id > 0; --id) {
    std::ranges::for_each(layers_[id].inputs, [&](LayerId input) { is_read[input] = true; });
  }
  if (const auto unread = std::find(is_read.begin(), is_read.end(), false);
      unread != is_read.end()) {
    refuse("layer {}: nothing reads its output", quote(layers_[unread - is_read.begin()].name));
  }
  if (parameters() == 0) {
    refuse("the model has no parameters to train");
  }
  outputs_ = std::move(outputs);
}

void Graph::end_with_classes(int64_t classes) {
  const Layer& layer = layers_.back();
  if (layer.output != Shape{.channels = classes}) {
    refuse("layer {}: the last layer must give one value for each of the {} classes, not {}",
           quote(layer.name), classes, to_string(layer.output));
  }
  set_outputs({{last(), layer.name}});
}

std::vector<GraphOutput> Graph::outputs() const {
  return outputs_.empty() ? std::vector{GraphOutput{last(), layers_.back().name}} : outputs_;
}

std::vector<LayerId> Graph::output_layers() const {
  std::vector<LayerId> ids;
  std::ranges::transform(outputs(), std::back_inserter(ids), &GraphOutput::layer);
  return ids;
}

int64_t Graph::classes() const {
  const std::vector<LayerId> ids = output_layers();
  const Shape scores{.channels = layers_[ids[0]].output.channels};
  const auto gives_scores = [&](LayerId id) { return layers_[id].output == scores; };
  return scores.channels > 1 && std::ranges::all_of(ids, gives_scores) ? scores.channels : 0;
}

std::optional<LayerId> Graph::find(const std::string& name) const {
  const auto found = ids_.find(name);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

void Graph::set_values(const std::string& tensor, TensorValues values) {
  values_[tensor] = std::move(values);
}

TensorValues Graph::values_of(const std::string& tensor) const {
  const auto found = values_.find(tensor);
  return found == values_.end() ? nullptr : found->second;
}

Graph Graph::with_image_size(Extent size) const {
  const Shape& image = layers_[kInputLayer].output;
  if (image.size() == image.channels) {
    refuse("its input is a flat list of features");
  }
  Graph graph({size.height, size.width, image.channels});
  graph.values_ = values_;
  for (LayerId id = 1; id <= last(); ++id) {
    const Layer& layer = layers_[id];
    const Shape& before = layers_[layer.inputs[0]].output;
    const Shape now = graph[layer.inputs[0]].output;
    if (std::holds_alternative<layer::Dense>(layer.kind) && now.size() != before.size()) {
      refuse("it does not pool globally, so layer {} would get {} instead of {}", quote(layer.name),
             to_string(now), to_string(before));
    }
    LayerKind kind = averages_all(layer.kind, before) ? layer::GlobalAvgPool{} : layer.kind;
    if (auto* pool = std::get_if<layer::Pool>(&kind)) {
      follow_whole_sides(pool->window, before, now);
    }
    if (std::holds_alternative<layer::SpaceToDepth>(kind) && now != before &&
        layer.output.size() == layer.output.channels) {
      refuse("layer {} flattens {}, and would get {}", quote(layer.name), to_string(before),
             to_string(now));
    }
    if (auto* resize = std::get_if<layer::Resize>(&kind); resize != nullptr && resize->has_size()) {
      resize->size = rescaled_size(*this, graph, id);
    }
    graph.add(layer.name, kind, layer.inputs);
  }
  graph.set_outputs(outputs());
  if (graph.classes() != classes()) {
    refuse("its output would be {} instead of {}", to_string(graph[outputs()[0].layer].output),
           to_string(layers_[outputs()[0].layer].output));
  }
  return graph;
}

std::optional<Graph> Graph::first_classifier() const {
  const GraphOutput first = outputs()[0];
  Graph graph(layers_[kInputLayer].output);
  for (LayerId id = 1; id <= first.layer; ++id) {
    graph.add(layers_[id].name, layers_[id].kind, layers_[id].inputs);
  }
  for (const auto& [tensor, values] : values_) {
    if (graph.find(tensor.substr(0, tensor.rfind('.')))) {
      graph.set_values(tensor, values);
    }
  }
  return graph.is_classifier() ? std::optional(graph) : std::nullopt;
}

int64_t Graph::parameters() const {
  int64_t count = 0;
  for (LayerId id = 1; id <= last(); ++id) {
    const Layer& layer = layers_[id];
    count += static_cast<int64_t>(weight_count(layer.kind, layers_[layer.inputs[0]].output));
    count += vector_parameters(layer);
  }
  return count;
}

int64_t Graph::forward_macs() const {
  int64_t count = 0;
  for (LayerId id = 1; id <= last(); ++id) {
    const auto& [name, kind, inputs, output] = layers_[id];
    count += static_cast<int64_t>(mac_count(kind, layers_[inputs[0]].output, output));
  }
  return count;
}

}  // namespace cnnbench
