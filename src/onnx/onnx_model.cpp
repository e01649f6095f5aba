#include "onnx/onnx_model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "error/error.h"
#include "onnx/ending.h"
#include "os/files.h"
#include "text/words.h"

namespace cnnbench {
namespace onnx {
namespace {

constexpr int64_t kOldestOpset = 7;
// This stands for a batch size that the file leaves open. It is a prime that no network's shapes
// use.
constexpr int64_t kOpenBatch = 1009;

const Port& image_port(const File& file) {
  std::set<std::string_view> weights;
  std::ranges::transform(file.initializers, std::inserter(weights, weights.end()),
                         &StoredTensor::name);
  const auto is_image = [&](const Port& port) { return !weights.contains(port.name); };
  if (const auto count = std::ranges::count_if(file.inputs, is_image); count != 1) {
    refuse(
        "it has {} inputs that are not weights, and only one is supported. Export it with its "
        "weights",
        count);
  }
  const Port& port = *std::ranges::find_if(file.inputs, is_image);
  if (port.sizes.size() < 2 || port.sizes.size() > 4) {
    refuse("its input has the shape {}, which is no batch of images, signals or features{}",
           port.sizes, port.sizes.size() == 5 ? ": 3-D convolution is not supported" : "");
  }
  return port;
}

// ONNX does not say which axis has the channels. These are the layouts that the sizes allow, the
// likeliest first.
std::vector<std::string_view> layouts_of(const Sizes& sizes) {
  if (sizes.size() < 4) {
    return sizes.size() == 3 ? std::vector<std::string_view>{"HW", "CW", "WC"}
                             : std::vector<std::string_view>{"C"};
  }
  const bool is_last = sizes[3] > 0 && sizes[3] != sizes[2] && (sizes[1] == 0 || sizes[1] > 4) &&
                       (sizes[3] <= 4 || (sizes[1] == sizes[2] && sizes[3] < sizes[1]));
  return {is_last ? "HWC" : "CHW", is_last ? "CHW" : "HWC"};
}

ImageInput image_input(const Port& port, std::string_view layout, ImageSize size) {
  Shape shape;
  for (size_t axis = 1; axis < port.sizes.size(); ++axis) {
    const char letter = layout[axis - 1];
    const bool is_open = letter != 'C' && port.sizes[axis] == 0;
    if (is_open && !size) {
      refuse("it leaves the size of its images open: give --image_size");
    }
    const int64_t given = is_open ? (letter == 'H' ? size.height : size.width) : port.sizes[axis];
    (letter == 'C' ? shape.channels : (letter == 'H' ? shape.height : shape.width)) =
        within(given, 1, kMaxCount, "input's size");
  }
  const Graph checked(shape);
  const int batch = within(port.sizes[0], 0, kMaxBatchSize, "batch size");
  return {port.name, batch > 0 ? batch : kOpenBatch, View(shape, layout)};
}

// Takes the first layout in which the nodes make sense. If there is none, the refusal is that of
// the layout in which the most weights fitted.
void import_graph(const File& file, size_t file_bytes, const std::string& folder, ImageSize size,
                  Model& model) {
  const Port& port = image_port(file);
  std::exception_ptr refusal;
  size_t most_fitted = 0;
  for (const std::string_view layout : layouts_of(port.sizes)) {
    size_t fitted = 0;
    try {
      Walk walk = walk_nodes(file, file_bytes, folder, image_input(port, layout, size));
      for (LayerId id = 0; id < walk.draft.size(); ++id) {
        fitted += walk.draft[id].tensors.count("weight");
      }
      Ending ending = end_graph(file, walk);
      model.graph = std::move(ending.graph);
      model.notes.assign(ending.note.empty() ? 0 : 1, ending.note);
      model.data_files = walk.data_files;
      return;
    } catch (const Error&) {
      if (!refusal || fitted > most_fitted) {
        refusal = std::current_exception();
        most_fitted = fitted;
      }
    }
  }
  std::rethrow_exception(refusal);
}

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
  return has(layer::Conv{}) && !has(layer::BatchNorm{}) && !has(layer::LayerNorm{}) &&
         !has(layer::GroupNorm{});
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
namespace {

// A layer keeps the margins that this rule gave, and with a stride they hold for one size only.
void require_padding_for_any_size(const File& file) {
  for (const Node& node : file.nodes) {
    if (node.type != "ConvTranspose" && node.text("auto_pad", "") == "SAME_LOWER" &&
        std::ranges::any_of(node.integers("strides", {1}), [](int64_t step) { return step > 1; })) {
      refuse("its node {} pads by SAME_LOWER, so export it at the size that you want",
             quote(node.name));
    }
  }
}

}  // namespace
}  // namespace onnx

Model parse_onnx(std::string_view bytes, const std::string& path, ImageSize image_size) {
  const onnx::File file = onnx::parse_file(bytes);
  if (file.opset < onnx::kOldestOpset) {
    refuse("it has opset {}, and the oldest that is read is {}", file.opset, onnx::kOldestOpset);
  }
  // The rate changes no work. It is low because nothing is known of the weights.
  Model model{.name = onnx::model_name(path), .learning_rate = {.rates = {1e-6}}};
  onnx::import_graph(file, bytes.size(), os::folder_of(path), image_size, model);
  const int64_t classes = model.graph.classes();
  model.data_name = classes == 1000 || classes == 1001 ? "imagenet" : "custom";
  const onnx::Port& port = onnx::image_port(file);
  if (const Shape& image = model.graph[kInputLayer].output;
      std::count(port.sizes.begin() + 1, port.sizes.end(), 0) > 0) {
    model.image_size = {static_cast<int>(image.height), static_cast<int>(image.width)};
  } else if (image_size.height > 0 &&
             (image_size.height != image.height || image_size.width != image.width)) {
    onnx::require_padding_for_any_size(file);
  }
  model.is_from_pytorch = file.producer == "pytorch";
  // These are the types of whole numbers that can hold a byte.
  constexpr std::array kIntegerTypes = {2, 4, 5, 6, 7, 12, 13};
  model.takes_bytes = std::ranges::count(kIntegerTypes, port.element_type) > 0;
  if (const bool is_marked = onnx::has_folded_norms(file);
      is_marked || onnx::is_cnn_without_norms(model.graph)) {
    model.training_note = onnx::folding_note(is_marked, model.is_from_pytorch);
  }
  return model;
}

Model read_onnx_file(const std::string& path, ImageSize image_size) {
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
