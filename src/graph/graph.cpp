#include "graph/graph.h"

#include <algorithm>
#include <cctype>

#include <numeric>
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

double weights(const Layer& layer, const Shape& input) {
  if (const auto* conv = std::get_if<layer::Conv>(&layer.kind)) {
    const Extent kernel = conv->window.kernel;
    return values({kernel.height, kernel.width, input.channels / conv->groups}) * conv->filters;
  }
  const auto* dense = std::get_if<layer::Dense>(&layer.kind);
  return dense != nullptr ? values(input) * dense->units : 0;
}

double macs(const Layer& layer, const Shape& input) {
  return weights(layer, input) * layer.output.height * layer.output.width;
}

int64_t parameters_per_channel(const LayerKind& kind) {
  return std::visit(Match{[](const layer::Conv& conv) { return conv.bias ? 1 : 0; },
                          [](const layer::Dense& dense) { return dense.bias ? 1 : 0; },
                          [](const layer::BatchNorm& norm) { return norm.scale ? 2 : 1; },
                          [](const layer::LayerNorm&) { return 2; },
                          [](const layer::Scale& scale) { return scale.trained ? 1 : 0; },
                          [](const layer::Bias& bias) { return bias.trained ? 1 : 0; },
                          [](const auto&) { return 0; }},
                    kind);
}

bool averages_all(const LayerKind& kind, const Shape& input) {
  const auto* pool = std::get_if<layer::Pool>(&kind);
  return pool != nullptr && pool->pooling == Pooling::kAverage && pool->window.padding == kValid &&
         pool->window.kernel.height == input.height && pool->window.kernel.width == input.width;
}

void require_within(double count, double limit, const char* what) {
  if (count > limit) {
    refuse("{:.3g} {} are past the limit of {}", count, what,
           with_commas(static_cast<int64_t>(limit)));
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
    require_within(weights(layer, shapes[0]), kMaxTensorValues, "weights");
    require_within(macs(layer, shapes[0]), kMaxLayerMacs, "multiply-adds an image");
  } catch (const Error& error) {
    refuse("layer {}: {}", quote(name), error.what());
  }
  layers_.push_back(std::move(layer));
  ids_[name] = last();
  return last();
}

std::vector<LayerId> Graph::outputs() const {
  std::vector<LayerId> ids(layers_.size());
  std::iota(ids.begin(), ids.end(), 0);
  for (const Layer& layer : layers_) {
    for (const LayerId input : layer.inputs) {
      ids[input] = -1;
    }
  }
  std::erase(ids, -1);
  return ids;
}

void Graph::require_classifier(int64_t classes) const {
  if (const LayerId first = outputs()[0]; first != last()) {
    refuse("layer {}: nothing reads its output", quote(layers_[first].name));
  }
  if (layers_.back().output != Shape{.channels = classes}) {
    refuse("layer {}: the last layer must give one value for each of the {} classes, not {}",
           quote(layers_.back().name), classes, to_string(layers_.back().output));
  }
  if (parameters() == 0) {
    refuse("the model has no parameters to train");
  }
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

Graph Graph::with_image_size(int size) const {
  const Shape& image = layers_[kInputLayer].output;
  if (image.size() == image.channels) {
    refuse("its input is a flat list of features");
  }
  Graph graph({size, size, image.channels});
  graph.values_ = values_;
  for (LayerId id = 1; id <= last(); ++id) {
    const Layer& layer = layers_[id];
    const Shape& before = layers_[layer.inputs[0]].output;
    const Shape now = graph[layer.inputs[0]].output;
    if (std::holds_alternative<layer::Dense>(layer.kind) && now.size() != before.size()) {
      refuse("it does not pool globally, so layer {} would get {} instead of {}", quote(layer.name),
             to_string(now), to_string(before));
    }
    graph.add(layer.name, averages_all(layer.kind, before) ? layer::GlobalAvgPool{} : layer.kind,
              layer.inputs);
  }
  graph.require_classifier(layers_.back().output.channels);
  return graph;
}

int64_t Graph::parameters() const {
  int64_t count = 0;
  for (LayerId id = 1; id <= last(); ++id) {
    const Layer& layer = layers_[id];
    count += static_cast<int64_t>(weights(layer, layers_[layer.inputs[0]].output));
    count += parameters_per_channel(layer.kind) * layer.output.channels;
  }
  return count;
}

int64_t Graph::forward_macs() const {
  int64_t count = 0;
  for (LayerId id = 1; id <= last(); ++id) {
    count += static_cast<int64_t>(macs(layers_[id], layers_[layers_[id].inputs[0]].output));
  }
  return count;
}

}  // namespace cnnbench
