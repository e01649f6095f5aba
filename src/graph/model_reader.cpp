#include <algorithm>

#include "error/error.h"
#include "graph/model_file.h"
#include "os/text_file.h"
#include "text/json_fields.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr size_t kMaxFileBytes = 8 << 20;
constexpr size_t kMaxInputs = 256;

// The value is one number for both, or [height, width].
template <class Read>
auto read_pair(const Json& value, const std::string& key, const Read& read) {
  if (value.is_array() && value.size() != 2) {
    refuse_value(value, key, "one number or [height, width]");
  }
  return std::array{read(value.is_array() ? value[0] : value),
                    read(value.is_array() ? value[1] : value)};
}

Extent read_extent(const Json& value, const std::string& key, int min = 1, int max = kMaxWindow) {
  const auto [height, width] =
      read_pair(value, key, [&](const Json& side) { return whole_value(side, key, min, max); });
  return {height, width};
}

// `names` are those of the enumerators, in order. An absent key leaves the choice as it is.
template <class Enum>
void read_choice(JsonFields& fields, const std::string& key, const auto& names, Enum& choice) {
  const std::string name = fields.text(key, names[static_cast<size_t>(choice)]);
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    refuse_value(name, key, "one of " + join({names.begin(), names.end()}, ", "));
  }
  choice = static_cast<Enum>(found - names.begin());
}

// The value is one number for all sides, or [top, bottom, left, right].
Margins read_margins(const Json& value, int min) {
  const auto side = [&](int i) {
    return whole_value(value.is_array() ? value[i] : value, "padding", min, kMaxWindow);
  };
  return {side(0), side(1), side(2), side(3)};
}

bool are_margins(const Json& value) {
  return value.is_number() || (value.is_array() && value.size() == 4);
}

Padding read_padding(const Json& value) {
  if (value == "same" || value == "valid") {
    return value == "same" ? kSame : kValid;
  }
  if (!are_margins(value)) {
    refuse_value(value, "padding", R"("same", "valid", one number or [top, bottom, left, right])");
  }
  return read_margins(value, 0);
}

Window read_window(JsonFields& fields, const Padding& fallback) {
  const Extent kernel = read_extent(fields.at("kernel"), "kernel");
  const Json* stride = fields.find("stride");
  const Json* padding = fields.find("padding");
  return {kernel, stride != nullptr ? read_extent(*stride, "stride") : Extent{},
          padding != nullptr ? read_padding(*padding) : fallback};
}

void read_convolution(JsonFields& fields, auto& conv) {
  conv.filters = fields.whole("filters", 1, kMaxCount);
  conv.window = read_window(fields, kSame);
  if (const Json* dilation = fields.find("dilation")) {
    conv.window.dilation = read_extent(*dilation, "dilation");
  }
  conv.groups = fields.whole("groups", 1, kMaxCount, conv.groups);
  conv.bias = fields.truth("bias", conv.bias);
  conv.weight_deviation = fields.number("weight_deviation", 0, 1e3, 0);
}

void read_settings(JsonFields& fields, layer::Conv& conv) {
  read_convolution(fields, conv);
}

void read_settings(JsonFields& fields, layer::ConvTranspose& conv) {
  read_convolution(fields, conv);
  if (const Json* extra = fields.find("output_padding")) {
    conv.output_padding = read_extent(*extra, "output_padding", 0);
  }
}

void read_settings(JsonFields& fields, layer::Dense& dense) {
  dense.units = fields.whole("units", 1, kMaxCount);
  dense.bias = fields.truth("bias", dense.bias);
  dense.weight_deviation = fields.number("weight_deviation", 0, 1e3, 0);
}

void read_settings(JsonFields& fields, layer::BatchNorm& norm) {
  norm.epsilon = fields.number("epsilon", 1e-12, 1, norm.epsilon);
  norm.decay = fields.number("decay", 0, 1, norm.decay);
  norm.scale = fields.truth("scale", norm.scale);
}

void read_settings(JsonFields& fields, layer::Pool& pool) {
  pool.window = read_window(fields, kValid);
}

void read_settings(JsonFields& fields, layer::PadChannels& pad) {
  pad.before = fields.whole("before", 0, kMaxCount, 0);
  pad.after = fields.whole("after", 0, kMaxCount, 0);
}

void read_settings(JsonFields& fields, layer::Dropout& dropout) {
  dropout.rate = fields.number("rate", 0, 0.999, dropout.rate);
}

void read_settings(JsonFields& fields, layer::Lrn& lrn) {
  lrn.radius = fields.whole("radius", 0, 64, lrn.radius);
  lrn.bias = fields.number("bias", 1e-12, 1e6, lrn.bias);
  lrn.alpha = fields.number("alpha", 0, 1e6, lrn.alpha);
  lrn.beta = fields.number("beta", 0, 16, lrn.beta);
}

void read_settings(JsonFields& fields, layer::Activate& activate) {
  if (activate.alpha != 0) {
    activate.alpha = fields.number("alpha", 1e-6, 1, activate.alpha);
  }
}

void read_settings(JsonFields& fields, layer::LayerNorm& norm) {
  norm.epsilon = fields.number("epsilon", 1e-12, 1, norm.epsilon);
}

template <class PerChannel>
requires requires(PerChannel layer) {
  layer.trained;
}
void read_settings(JsonFields& fields, PerChannel& layer) {
  layer.initial = fields.number("initial", -1e30, 1e30, layer.initial);
  layer.trained = fields.truth("trained", layer.trained);
}

void read_settings(JsonFields& fields, layer::DropPath& drop) {
  drop.rate = fields.number("rate", 0, 0.999, drop.rate);
}

void read_settings(JsonFields& fields, layer::SliceChannels& slice) {
  slice.first = fields.whole("first", 0, kMaxCount, 0);
  slice.count = fields.whole("count", 1, kMaxCount);
}

void read_settings(JsonFields& fields, layer::ChannelShuffle& shuffle) {
  shuffle.groups = fields.whole("groups", 1, kMaxCount, shuffle.groups);
}

void read_settings(JsonFields& fields, layer::Pad& pad) {
  const Json& value = fields.at("padding");
  if (!are_margins(value)) {
    refuse_value(value, "padding", "one number or [top, bottom, left, right]");
  }
  pad.margins = read_margins(value, -kMaxWindow);
  read_choice(fields, "mode", kPadModes, pad.mode);
}

void read_settings(JsonFields& fields, layer::Resize& resize) {
  const Json* size = fields.find("size");
  const Json* scale = fields.find("scale");
  if ((size == nullptr) == (scale == nullptr)) {
    refuse("give either 'size' or 'scale'");
  }
  if (size != nullptr) {
    resize.size = read_extent(*size, "size", 1, kMaxCount);
  } else {
    resize.scale = read_pair(*scale, "scale", [](const Json& factor) {
      return number_value(factor, "scale", 1.0 / kMaxWindow, kMaxWindow);
    });
  }
  read_choice(fields, "mode", kInterpolations, resize.mode);
  read_choice(fields, "coordinates", kCoordinates, resize.coordinates);
  if (resize.mode == Interpolation::kNearest) {
    read_choice(fields, "rounding", kRoundings, resize.rounding);
  }
}

template <class WithBlock>
requires requires(WithBlock layer) {
  layer.block;
}
void read_settings(JsonFields& fields, WithBlock& layer) {
  layer.block = read_extent(fields.at("block"), "block");
  read_choice(fields, "mode", kBlockOrders, layer.mode);
}

void read_settings(JsonFields& fields, layer::GroupNorm& norm) {
  norm.groups = fields.whole("groups", 1, kMaxCount);
  norm.epsilon = fields.number("epsilon", 1e-12, 1, norm.epsilon);
  norm.affine = fields.truth("affine", norm.affine);
}

void read_settings(JsonFields& fields, layer::Prelu& prelu) {
  prelu.initial = fields.number("initial", -1e6, 1e6, prelu.initial);
  prelu.shared = fields.truth("shared", prelu.shared);
}

template <class LayerWithNoSettings>
void read_settings(JsonFields&, LayerWithNoSettings&) {}

// Returns every kind of layer that a file may name, with its default settings.
template <class... Kinds>
std::vector<LayerKind> all_kinds(const std::variant<layer::Input, Kinds...>&) {
  std::vector<LayerKind> kinds = {Kinds{}..., layer::Pool{Pooling::kAverage, {}}};
  std::erase(kinds, LayerKind(layer::Activate{}));
  std::ranges::copy(all_activations(), std::back_inserter(kinds));
  return kinds;
}

LayerKind kind_named(const std::string& type) {
  static const std::vector<LayerKind> kinds = all_kinds(LayerKind());
  std::vector<std::string> names;
  for (const LayerKind& kind : kinds) {
    names.push_back(type_name(kind));
    if (names.back() == type) {
      return kind;
    }
  }
  refuse("unknown type {}.{} The types are {}", quote(type), suggestion(type, names),
         join(names, ", "));
}

std::vector<LayerId> read_layer_names(const Json& names, const char* key, const Graph& graph) {
  const auto is_text = [](const Json& name) { return name.is_string(); };
  if (!names.is_array() || names.empty() || names.size() > kMaxInputs ||
      !std::all_of(names.begin(), names.end(), is_text)) {
    refuse_value(names, key, fmt::format("a list of 1 to {} layer names", kMaxInputs));
  }
  std::vector<LayerId> inputs;
  for (const std::string name : names) {
    const std::optional<LayerId> input = graph.find(name);
    if (!input) {
      std::vector<std::string> earlier;
      for (const Layer& layer : graph.layers()) {
        earlier.push_back(layer.name);
      }
      refuse("no earlier layer is called {}.{}", quote(name), suggestion(name, earlier));
    }
    inputs.push_back(*input);
  }
  return inputs;
}

void read_layer(const Json& object, Graph& graph) {
  std::string label = fmt::format("number {}", graph.layers().size());
  Layer layer;
  try {
    JsonFields fields(object);
    layer.name = fields.text("name");
    label = quote(layer.name);
    layer.kind = kind_named(fields.text("type"));
    std::visit([&](auto& kind) { read_settings(fields, kind); }, layer.kind);
    if (const Json* inputs = fields.find("inputs")) {
      layer.inputs = read_layer_names(*inputs, "inputs", graph);
    }
    fields.refuse_others();
  } catch (const Error& error) {
    refuse("layer {}: {}", label, error.what());
  }
  graph.add(layer.name, layer.kind, layer.inputs);
}

Shape read_input(const Json& value) {
  const auto size = [](const Json& item) { return whole_value(item, "input", 1, kMaxCount); };
  if (!value.is_array()) {
    return {.channels = size(value)};
  }
  if (value.size() != 1 && value.size() != 3) {
    refuse_value(value, "input", "[height, width, channels] or one number");
  }
  return value.size() == 1 ? Shape{.channels = size(value[0])}
                           : Shape{size(value[0]), size(value[1]), size(value[2])};
}

std::vector<double> read_numbers(const Json& list, const std::string& key) {
  if (!list.is_array()) {
    refuse_value(list, key, "a list of numbers");
  }
  std::vector<double> numbers;
  for (const Json& item : list) {
    numbers.push_back(number_value(item, key, 0, 1e6));
  }
  return numbers;
}

Schedule read_schedule(const Json& value) {
  if (!value.is_object()) {
    return {.rates = {number_value(value, "learning_rate", 0, 1e6)}};
  }
  JsonFields fields(value);
  Schedule schedule{.rates = read_numbers(fields.at("rates"), "rates")};
  if (const Json* epochs = fields.find("boundary_epochs")) {
    schedule.boundary_epochs = read_numbers(*epochs, "boundary_epochs");
  }
  const std::vector<double>& epochs = schedule.boundary_epochs;
  if (schedule.rates.size() != epochs.size() + 1 || !std::is_sorted(epochs.begin(), epochs.end())) {
    refuse("'boundary_epochs' must rise, and have one entry fewer than 'rates'");
  }
  schedule.reference_batch_size = fields.whole("reference_batch_size", 0, kMaxBatchSize, 0);
  schedule.warmup_epochs = fields.number("warmup_epochs", 0, 1e6, 0);
  schedule.decay_epochs = fields.number("decay_epochs", 0, 1e6, 0);
  schedule.decay_factor = fields.number("decay_factor", 0, 1, 1);
  schedule.minimum = fields.number("minimum", 0, 1e6, 0);
  fields.refuse_others();
  return schedule;
}

}  // namespace

Model parse_model(const std::string& text) {
  const Json document = parse_json(text);
  JsonFields fields(document);
  if (const int format = fields.whole("format", 1, kMaxCount); format > 2) {
    refuse("it has format {}, and this cnnbench reads formats 1 and 2: use a newer release",
           format);
  }
  Model model{.name = fields.text("name")};
  model.data_name = fields.text("data_name", model.data_name);
  require_plain_name(model.name);
  require_plain_name(model.data_name);
  model.default_batch_size =
      fields.whole("default_batch_size", 1, kMaxBatchSize, model.default_batch_size);
  if (const Json* schedule = fields.find("learning_rate")) {
    model.learning_rate = read_schedule(*schedule);
  }
  model.graph = Graph(read_input(fields.at("input")));
  const Json* outputs = fields.find("outputs");
  if (outputs != nullptr && fields.find("classes") != nullptr) {
    refuse("give either 'classes' or 'outputs'");
  }
  const int classes = outputs == nullptr ? fields.whole("classes", 2, kMaxCount) : 0;
  const Json& layers = fields.at("layers");
  fields.refuse_others();
  if (!layers.is_array() || layers.empty() || layers.size() > kMaxLayers) {
    refuse_value(layers, "layers", fmt::format("a list of 1 to {} layers", kMaxLayers));
  }
  for (const Json& layer : layers) {
    read_layer(layer, model.graph);
  }
  if (outputs == nullptr) {
    model.graph.end_with_classes(classes);
    return model;
  }
  std::vector<GraphOutput> named;
  for (const LayerId id : read_layer_names(*outputs, "outputs", model.graph)) {
    named.push_back({id, model.graph[id].name});
  }
  model.graph.set_outputs(named);
  return model;
}

Model read_model_file(const std::string& path) {
  const std::string text = read_text_file(path, kMaxFileBytes);
  try {
    return parse_model(text);
  } catch (const Error& error) {
    refuse("model file {}: {}", quote(path), error.what());
  }
}

}  // namespace cnnbench
