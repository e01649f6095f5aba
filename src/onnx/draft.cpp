#include "onnx/draft.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <numeric>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench::onnx {
namespace {

bool* bias_flag(LayerKind& kind) {
  return std::visit(Match{[](layer::Conv& conv) { return &conv.bias; },
                          [](layer::ConvTranspose& conv) { return &conv.bias; },
                          [](layer::Dense& dense) { return &dense.bias; },
                          [](auto&) -> bool* { return nullptr; }},
                    kind);
}

// PyTorch names a tensor after its module, as in "layer1.0.conv1.weight". That makes a better name
// for the layer than the node's own.
std::string module_name(const Draft::Entry& entry) {
  constexpr size_t kMaxBytes = 100;
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '_';
  };
  for (const auto& [role, tensor] : entry.tensors) {
    const std::string_view stem = tensor.name.substr(0, tensor.name.rfind('.'));
    if ((tensor.name.ends_with(".weight") || tensor.name.ends_with(".bias")) && !stem.empty() &&
        stem.size() <= kMaxBytes && std::ranges::all_of(stem, is_plain) &&
        !stem.starts_with("grad") && !stem.starts_with("updated") &&
        stem.find("_moment") == std::string_view::npos) {
      return std::string(stem);
    }
  }
  return "";
}

}  // namespace

LayerId Draft::add(Entry entry) {
  if (entries_.size() > 4 * kMaxNodes) {
    refuse("it makes too many layers");
  }
  std::vector<Shape> shapes;
  for (const LayerId input : entry.inputs) {
    shapes.push_back(entries_[input].output);
    entry.learns |= entries_[input].learns;
    entry.can_run &= entries_[input].can_run && !entry.is_placeholder;
  }
  for (const char* role : {"weight", "beta", "slope"}) {
    entry.learns |= entry.tensors.contains(role);
  }
  entry.output = output_shape(entry.kind, shapes);
  const auto [height, width, channels] = entry.output;
  if (channels > kMaxCount || count_of({height, width, channels}) > kMaxTensorValues) {
    refuse("its output of {} is past the limits", to_string(entry.output));
  }
  for (const auto& [role, tensor] : entry.tensors) {
    if (!std::ranges::all_of(*tensor.values, [](float value) { return std::isfinite(value); })) {
      refuse("its {} holds a value that is not finite", role);
    }
  }
  entries_.push_back(std::move(entry));
  return static_cast<LayerId>(entries_.size()) - 1;
}

std::vector<int> Draft::count_readers(std::span<const GraphOutput> outputs) const {
  std::vector<int> readers(entries_.size());
  for (const GraphOutput& output : outputs) {
    readers[output.layer] = 1;
  }
  for (LayerId id = size() - 1; id > 0; --id) {
    for (const LayerId input : entries_[id].inputs) {
      readers[input] += readers[id] > 0 ? 1 : 0;
    }
  }
  return readers;
}

Graph Draft::finish(std::vector<GraphOutput> outputs) const {
  const std::vector<int> readers = count_readers(outputs);
  const std::vector<int> for_first = count_readers(std::span(outputs).first(1));
  std::vector<LayerId> order(entries_.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](LayerId id) { return readers[id] == 0; });
  std::ranges::stable_partition(order, [&](LayerId id) { return for_first[id] > 0; });
  std::vector<Entry> kept;
  std::vector<LayerId> places(entries_.size());
  for (const LayerId id : order) {
    Entry entry = entries_[id];
    // An Add of a constant after a MatMul is that layer's bias.
    const auto* bias = std::get_if<layer::Bias>(&entry.kind);
    if (bias != nullptr && bias->trained && readers[entry.inputs[0]] == 1) {
      Entry& before = kept[places[entry.inputs[0]]];
      if (bool* has_bias = bias_flag(before.kind); has_bias != nullptr && !*has_bias) {
        *has_bias = true;
        before.tensors["bias"] = entry.tensors.at("bias");
        places[id] = places[entry.inputs[0]];
        continue;
      }
    }
    std::ranges::for_each(entry.inputs, [&](LayerId& input) { input = places[input]; });
    places[id] = static_cast<LayerId>(kept.size());
    kept.push_back(std::move(entry));
  }

  Graph graph(kept[0].output);
  std::map<std::string, int> counts;
  for (size_t id = 1; id < kept.size(); ++id) {
    const Entry& entry = kept[id];
    const std::string type = type_name(entry.kind);
    std::string name = module_name(entry);
    while (name.empty() || graph.find(name) || name == "loss" || name == "update") {
      name = fmt::format("{}_{}", type, ++counts[type]);
    }
    graph.add(name, entry.kind, entry.inputs);
    for (const auto& [role, tensor] : entry.tensors) {
      graph.set_values(fmt::format("{}.{}", name, role), tensor.values);
    }
  }
  for (GraphOutput& output : outputs) {
    output.layer = places[output.layer];
  }
  graph.set_outputs(std::move(outputs));
  return graph;
}

}  // namespace cnnbench::onnx
