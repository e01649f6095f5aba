#include "onnx/walk.h"

#include <algorithm>
#include <set>

#include "error/error.h"
#include "text/words.h"

namespace cnnbench::onnx {
namespace {

std::vector<const Node*> needed_nodes(const File& file) {
  std::set<std::string_view> needed;
  std::ranges::transform(file.outputs, std::inserter(needed, needed.end()), &Port::name);
  std::vector<const Node*> nodes;
  for (auto node = file.nodes.rbegin(); node != file.nodes.rend(); ++node) {
    if (std::ranges::any_of(node->outputs,
                            [&](auto name) { return !name.empty() && needed.contains(name); })) {
      needed.insert(node->inputs.begin(), node->inputs.end());
      nodes.push_back(&*node);
    }
  }
  return {nodes.rbegin(), nodes.rend()};
}

// These unknown operators keep their input's shape, so the nodes after them can still be judged.
bool keeps_shape(const Node& node) {
  static const std::set<std::string> kNames = {
      "Abs",   "Celu", "Cos",  "Elu", "Exp",      "Log",      "LpNormalization", "Mish",
      "Round", "Selu", "Sign", "Sin", "Softplus", "Softsign", "ThresholdedRelu"};
  return kNames.contains(operator_of(node));
}

class Walker {
 public:
  Walker(const File& file, size_t file_bytes, const std::string& folder, const ImageInput& input)
      : opset_(file.opset),
        batch_(input.batch),
        reader_(folder, budget_),
        walk_{Draft(input.view.shape()), needed_nodes(file)} {
    budget_.earn(file_bytes);
    for (const StoredTensor& tensor : file.initializers) {
      walk_.values[tensor.name] = reader_.read(tensor);
    }
    keep(input.name, Activations{kInputLayer, input.view});
    for (const auto more : {layer_operators, norm_operators, pixel_operators, elementwise_operators,
                            shape_operators}) {
      operators_.merge(more());
    }
  }

  Walk run() {
    for (const Node* node : walk_.nodes) {
      try {
        require_known_kind(*node);
        evaluate(*node);
      } catch (const Error& error) {
        walk_.problems.emplace(node, error.what());
      }
      made_.insert(node->outputs.begin(), node->outputs.end());
    }
    walk_.data_files = reader_.paths();
    return std::move(walk_);
  }

 private:
  void keep(std::string_view name, Value value) {
    if (const auto* x = std::get_if<Activations>(&value)) {
      walk_.makers.emplace(x->layer, name);
    }
    walk_.values[name] = std::move(value);
  }

  // These reasons need no input's shape, so they are also found behind a node that has failed.
  void require_known_kind(const Node& node) const {
    const auto constant = [&](size_t i) {
      return i < node.inputs.size() ? walk_.get_if<Constant>(node.inputs[i]) : nullptr;
    };
    if (node.type == "MatMul" && constant(0) == nullptr && constant(1) == nullptr) {
      refuse(
          "attention, or any product of two tensors that depend on the images, is not supported");
    }
    if (node.integers("kernel_shape").size() > 2 ||
        (node.type.starts_with("Conv") && constant(1) != nullptr && constant(1)->rank() > 4)) {
      refuse("3-D convolutions and pools are not supported");
    }
    if (node.type == "Resize" && node.text("mode", "") == "cubic") {
      refuse("its mode 'cubic' is not supported");
    }
  }

  void evaluate(const Node& node) {
    const auto found = operators_.find(operator_of(node));
    if (found == operators_.end()) {
      walk_.problems[&node] = "";
    }
    Call call{node, {}, walk_.draft, budget_, reader_, batch_, opset_};
    for (const std::string_view name : node.inputs) {
      const auto value = walk_.values.find(name);
      if (!name.empty() && value == walk_.values.end()) {
        if (!made_.contains(name) || walk_.problems.empty()) {
          refuse("it reads {}, which is no supported output of an earlier node", quote(name));
        }
        return;
      }
      call.inputs.push_back(name.empty() ? nullptr : &value->second);
    }
    const LayerId first_new = walk_.draft.size();
    Values results;
    if (found != operators_.end()) {
      results = found->second(call);
    } else if (keeps_shape(node)) {
      const Activations& x = call.activations(0);
      results = {call.add({layer::Activate{}, {x.layer}, {}, true}, x.view)};
    }
    for (size_t i = 0; i < std::min(results.size(), node.outputs.size()); ++i) {
      const auto* x = std::get_if<Activations>(&results[i]);
      if (x != nullptr && x->layer >= first_new && walk_.draft[x->layer].is_placeholder) {
        walk_.problems.emplace(&node, "it is not part of a known activation");
      }
      keep(node.outputs[i], std::move(results[i]));
    }
  }

  int64_t opset_;
  int64_t batch_;
  Budget budget_;
  TensorReader reader_;
  Operators operators_;
  std::set<std::string_view> made_;  // the outputs of the nodes so far, with or without a value
  Walk walk_;
};

}  // namespace

std::string operator_of(const Node& node) {
  const bool is_standard = node.domain.empty() || node.domain == "ai.onnx";
  return is_standard ? std::string(node.type) : fmt::format("{}.{}", node.domain, node.type);
}

Walk walk_nodes(const File& file, size_t file_bytes, const std::string& folder,
                const ImageInput& input) {
  return Walker(file, file_bytes, folder, input).run();
}

}  // namespace cnnbench::onnx
