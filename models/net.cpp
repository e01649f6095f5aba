#include "models/net.h"

namespace cnnbench::zoo {

Net& Net::from(LayerId layer) {
  top_ = layer;
  return *this;
}

LayerId Net::add(const LayerKind& kind, const std::vector<LayerId>& inputs) {
  const bool is_activation = std::holds_alternative<layer::Activate>(kind);
  std::string stem = std::holds_alternative<layer::BatchNorm>(kind) ? "bn" : type_name(kind);
  if (is_activation && stem == "relu6") {
    stem = "relu";
  }
  const std::string name = stem + std::to_string(++counts_[stem]);
  top_ = graph_.add(name, kind, inputs.empty() ? std::vector{top_} : inputs);
  return top_;
}

LayerId Net::bare_conv(int filters, const Window& window) {
  return add(layer::Conv{.filters = filters, .window = window, .bias = false});
}

LayerId Net::conv(int filters, const Window& window, int groups) {
  add(layer::Conv{.filters = filters, .window = window, .groups = groups, .bias = !norm_});
  return norm_ ? add(*norm_) : top_;
}

LayerId Net::conv_relu(int filters, const Window& window) {
  if (norm_) {
    conv(filters, window);
    return relu();
  }
  add(layer::Conv{.filters = filters, .window = window, .weight_deviation = weight_deviation_});
  return relu();
}

LayerId Net::dense_relu(int units) {
  add(layer::Dense{.units = units, .weight_deviation = weight_deviation_});
  return relu();
}

LayerId Net::norm_relu(const layer::BatchNorm& norm) {
  add(norm);
  return relu();
}

void Net::close_block(int filters, const Window& window, LayerId shortcut, Version version) {
  if (version == Version::kV2) {
    add(layer::Add{}, {bare_conv(filters, window), shortcut});
    return;
  }
  add(layer::Add{}, {conv(filters, window), shortcut});
  relu();
}

Graph Net::classify_with_dropout(const std::vector<int>& hidden_units, int classes) {
  for (const int units : hidden_units) {
    dense_relu(units);
    add(layer::Dropout{0.5});
  }
  return classify(classes);
}

Graph Net::classify(int classes) {
  add(layer::Dense{classes});
  graph_.end_with_classes(classes);
  return graph_;
}

Graph Net::end_with(const std::vector<LayerId>& layers) {
  std::vector<GraphOutput> outputs;
  outputs.reserve(layers.size());
  for (const LayerId id : layers) {
    outputs.push_back({id, graph_[id].name});
  }
  graph_.set_outputs(outputs);
  return graph_;
}

}  // namespace cnnbench::zoo
