#include "onnx/onnx_model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "error/error.h"
#include "onnx/importer.h"
#include "os/files.h"
#include "text/words.h"

namespace cnnbench {
namespace onnx {
namespace {

constexpr int64_t kOldestOpset = 7;
// This stands for a batch size that the file leaves open. It is a prime that no network's shapes
// use.
constexpr int64_t kOpenBatch = 1009;

struct ImageInput {
  std::string_view name;
  int64_t batch;
  View view;
  bool is_open;  // the file gives no height and width
  bool is_integer;
};

// ONNX does not say which axis has the channels, so the sizes decide.
const char* layout_of(const Sizes& sizes) {
  if (sizes.size() < 4) {
    return sizes.size() == 3 ? "HW" : "C";
  }
  const bool is_last = sizes[3] > 0 && sizes[3] != sizes[2] && (sizes[1] == 0 || sizes[1] > 4) &&
                       (sizes[3] <= 4 || (sizes[1] == sizes[2] && sizes[3] < sizes[1]));
  return is_last ? "HWC" : "CHW";
}

ImageInput image_input(const File& file, int image_size) {
  std::set<std::string_view> weights;
  std::ranges::transform(file.initializers, std::inserter(weights, weights.end()),
                         &StoredTensor::name);
  std::vector<Port> ports = file.inputs;
  std::erase_if(ports, [&](const Port& port) { return weights.contains(port.name); });
  if (ports.size() != 1) {
    refuse(
        "it has {} inputs that are not weights, and a classifier has one. Export it with its "
        "weights",
        ports.size());
  }
  const Sizes& sizes = ports[0].sizes;
  if (sizes.size() < 2 || sizes.size() > 4) {
    refuse("its input has the shape {}, which is no batch of images or of features", sizes);
  }
  const std::string_view layout = layout_of(sizes);
  Shape shape;
  bool is_open = false;
  for (size_t axis = 1; axis < sizes.size(); ++axis) {
    const char letter = layout[axis - 1];
    const bool is_side = letter != 'C';
    is_open |= is_side && sizes[axis] == 0;
    if (is_open && image_size == 0) {
      refuse("it leaves the size of its images open: give --image_size");
    }
    (is_side ? (letter == 'H' ? shape.height : shape.width) : shape.channels) = within(
        is_side && sizes[axis] == 0 ? image_size : sizes[axis], 1, kMaxCount, "input's size");
  }
  const Graph checked(shape);
  const int batch = within(sizes[0], 0, kMaxBatchSize, "batch size");
  // These are the types of whole numbers that can hold a byte.
  constexpr std::array kIntegerTypes = {2, 4, 5, 6, 7, 12, 13};
  return {ports[0].name, batch > 0 ? batch : kOpenBatch, View(shape, layout), is_open,
          std::ranges::count(kIntegerTypes, ports[0].element_type) > 0};
}

// Nodes that the first output does not need, such as an auxiliary classifier, are left out.
std::vector<const Node*> needed_nodes(const File& file) {
  std::set<std::string_view> needed = {file.outputs[0].name};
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

class Importer {
 public:
  Importer(const File& file, const ImageInput& input, const std::string& folder, size_t file_bytes)
      : file_(file), batch_(input.batch), draft_(input.view.shape()), reader_(folder, budget_) {
    budget_.earn(file_bytes);
    for (const StoredTensor& tensor : file.initializers) {
      values_[tensor.name] = reader_.read(tensor);
    }
    values_[input.name] = Activations{kInputLayer, input.view};
    operators_.merge(elementwise_operators());
    operators_.merge(shape_operators());
  }

  Graph run() {
    std::ranges::for_each(needed_nodes(file_), [&](const Node* node) { visit(*node); });
    refuse_problems();
    const auto found = values_.find(file_.outputs[0].name);
    const auto* output =
        found != values_.end() ? std::get_if<Activations>(&found->second) : nullptr;
    if (output == nullptr || output->view.shape().size() != output->view.shape().channels ||
        output->view.shape().channels < 2 || output->hides_batch) {
      refuse(
          "it is no classifier: its first output must give each image a value for each of two or "
          "more classes");
    }
    output->view.channel_axis();
    objections_ = draft_.objections(output->layer);
    refuse_problems();
    Graph graph = draft_.finish(output->layer);
    graph.require_classifier(output->view.shape().channels);
    return graph;
  }

  std::vector<std::string> data_files() const { return reader_.paths(); }

 private:
  void visit(const Node& node) {
    const bool is_standard = node.domain.empty() || node.domain == "ai.onnx";
    const auto found = is_standard ? operators_.find(node.type) : operators_.end();
    if (found == operators_.end()) {
      const std::string type =
          is_standard ? std::string(node.type) : fmt::format("{}.{}", node.domain, node.type);
      unknown_[printable(type.substr(0, 80))].push_back(node.name);
      return;
    }
    try {
      evaluate(node, found->second);
    } catch (const Error& error) {
      objections_.push_back(fmt::format("{} {}: {}", node.type, quote(node.name), error.what()));
    }
  }

  // A node after one that failed is passed over, since its input is unknown.
  void evaluate(const Node& node, Operator run_operator) {
    Call call{node, {}, draft_, budget_, reader_, batch_, file_.opset};
    for (const std::string_view name : node.inputs) {
      const auto found = values_.find(name);
      if (!name.empty() && found == values_.end()) {
        if (unknown_.empty() && objections_.empty()) {
          refuse("it reads {}, which is no supported output of an earlier node", quote(name));
        }
        return;
      }
      call.inputs.push_back(name.empty() ? nullptr : &found->second);
    }
    Values results = run_operator(call);
    for (size_t i = 0; i < std::min(results.size(), node.outputs.size()); ++i) {
      values_[node.outputs[i]] = std::move(results[i]);
    }
  }

  void refuse_problems() const {
    constexpr size_t kMaxNames = 8;
    constexpr size_t kMaxLines = 200;
    std::vector<std::string> lines;
    for (const auto& [type, nodes] : unknown_) {
      std::vector<std::string> names(std::min(nodes.size(), kMaxNames));
      std::ranges::transform(std::span(nodes).first(names.size()), names.begin(), quote);
      const size_t more = nodes.size() - names.size();
      lines.push_back(fmt::format("{} is not supported: {}{}", type, join(names, ", "),
                                  more > 0 ? fmt::format(" and {} more", more) : ""));
    }
    lines.insert(lines.end(), objections_.begin(), objections_.end());
    if (const size_t count = lines.size(); count > kMaxLines) {
      lines.resize(kMaxLines);
      lines.push_back(fmt::format("and {} more", count - kMaxLines));
    }
    if (!lines.empty()) {
      refuse("these nodes cannot be run:\n  {}", join(lines, "\n  "));
    }
  }

  const File& file_;
  int64_t batch_;
  Draft draft_;
  Budget budget_;
  TensorReader reader_;
  Operators operators_ = layer_operators();
  std::map<std::string_view, Value> values_;
  std::map<std::string, std::vector<std::string_view>> unknown_;  // node names by operator
  std::vector<std::string> objections_;
};

// Each exporter marks the weights into which it has folded a batch norm.
bool has_folded_norms(const File& file) {
  return std::ranges::any_of(file.initializers, [](const StoredTensor& tensor) {
    return tensor.name.starts_with("onnx::Conv_") || tensor.name.ends_with("weight_bias") ||
           tensor.name.find("_fused_bn") != std::string_view::npos ||
           tensor.name.find("/batchnorm/") != std::string_view::npos;
  });
}

// A folded norm may leave no mark.
bool is_cnn_without_norms(const Graph& graph) {
  const auto has = [&]<class Kind>(Kind) {
    return std::ranges::any_of(
        graph.layers(), [](const Layer& one) { return std::holds_alternative<Kind>(one.kind); });
  };
  return has(layer::Conv{}) && !has(layer::BatchNorm{}) && !has(layer::LayerNorm{});
}

std::string folding_note(bool is_sure, bool is_from_pytorch) {
  return std::string(is_sure
                         ? "The exporter folded this model's batch norms into its convolutions, so"
                         : "This model has no norm layer. If the exporter folded batch norms into "
                           "its convolutions,") +
         " training it is less work than training the original. " +
         (is_from_pytorch
              ? "To keep them, export with torch.onnx.export(model, x, FILE, dynamo=False, "
                "training=torch.onnx.TrainingMode.TRAINING, do_constant_folding=False)."
              : "No export from Keras 3 keeps them. To time them, write the network as a model "
                "file, "
                "starting from what 'cnnbench models --export=FILE.onnx' prints.");
}

std::string model_name(const std::string& path) {
  constexpr size_t kMaxBytes = 100;
  const std::string file = os::name_of(path);
  const std::string name = printable(file.substr(0, file.rfind('.')));
  return name.empty() || name.size() > kMaxBytes ? "onnx" : name;
}

}  // namespace
}  // namespace onnx

Model parse_onnx(std::string_view bytes, const std::string& path, int image_size) {
  const onnx::File file = onnx::parse_file(bytes);
  if (file.opset < onnx::kOldestOpset) {
    refuse("it has opset {}, and the oldest that is read is {}", file.opset, onnx::kOldestOpset);
  }
  const onnx::ImageInput input = onnx::image_input(file, image_size);
  onnx::Importer importer(file, input, os::folder_of(path), bytes.size());
  // The rate changes no work. It is low because nothing is known of the weights.
  Model model{.name = onnx::model_name(path), .learning_rate = {.rates = {1e-6}}};
  model.graph = importer.run();
  model.data_name = model.classes() == 1000 || model.classes() == 1001 ? "imagenet" : "custom";
  model.image_size = input.is_open ? image_size : 0;
  model.is_from_pytorch = file.producer == "pytorch";
  model.takes_bytes = input.is_integer;
  model.data_files = importer.data_files();
  if (const bool is_marked = onnx::has_folded_norms(file);
      is_marked || onnx::is_cnn_without_norms(model.graph)) {
    model.notes.push_back(onnx::folding_note(is_marked, model.is_from_pytorch));
  }
  return model;
}

Model read_onnx_file(const std::string& path, int image_size) {
  const os::InputFile file(path);
  try {
    if (file.size() > onnx::kMaxFileBytes) {
      refuse("it is larger than ONNX's limit of 2 GiB");
    }
    std::string bytes(file.size(), '\0');
    bytes.resize(file.read(0, bytes));
    return parse_onnx(bytes, path, image_size);
  } catch (const Error& error) {
    refuse("ONNX file {}: {}", quote(path), error.what());
  }
}

}  // namespace cnnbench
