#include "graph/model_file.h"
#include "text/json_text.h"

namespace cnnbench {
namespace {

Json extent_json(const Extent& extent) {
  return extent.height == extent.width ? Json(extent.height) : Json{extent.height, extent.width};
}

Json margins_json(const Margins& margins) {
  return {margins.top, margins.bottom, margins.left, margins.right};
}

Json padding_json(const Padding& padding) {
  if (padding == kSame || padding == kValid) {
    return padding == kSame ? "same" : "valid";
  }
  return margins_json(std::get<Margins>(padding));
}

Json window_json(const Window& window) {
  return {{"kernel", extent_json(window.kernel)},
          {"stride", extent_json(window.stride)},
          {"padding", padding_json(window.padding)}};
}

Json with_deviation(Json settings, double weight_deviation) {
  if (weight_deviation > 0) {
    settings["weight_deviation"] = weight_deviation;
  }
  return settings;
}

Json convolution_json(const auto& conv) {
  Json settings = {{"filters", conv.filters}};
  settings.update(window_json(conv.window));
  if (conv.window.dilation != Extent{}) {
    settings["dilation"] = extent_json(conv.window.dilation);
  }
  if (conv.groups != 1) {
    settings["groups"] = conv.groups;
  }
  settings["bias"] = conv.bias;
  return with_deviation(settings, conv.weight_deviation);
}

Json settings_json(const layer::Conv& conv) {
  return convolution_json(conv);
}

Json settings_json(const layer::ConvTranspose& conv) {
  Json settings = convolution_json(conv);
  settings["output_padding"] = extent_json(conv.output_padding);
  return settings;
}

Json settings_json(const layer::Dense& dense) {
  return with_deviation({{"units", dense.units}, {"bias", dense.bias}}, dense.weight_deviation);
}

Json settings_json(const layer::BatchNorm& norm) {
  return {{"epsilon", norm.epsilon}, {"decay", norm.decay}, {"scale", norm.scale}};
}

Json settings_json(const layer::Pool& pool) {
  return window_json(pool.window);
}

Json settings_json(const layer::PadChannels& pad) {
  return {{"before", pad.before}, {"after", pad.after}};
}

Json settings_json(const layer::Dropout& dropout) {
  return {{"rate", dropout.rate}};
}

Json settings_json(const layer::Lrn& lrn) {
  return {{"radius", lrn.radius}, {"bias", lrn.bias}, {"alpha", lrn.alpha}, {"beta", lrn.beta}};
}

Json settings_json(const layer::Activate& activate) {
  return activate.alpha != 0 ? Json{{"alpha", activate.alpha}} : Json::object();
}

Json settings_json(const layer::LayerNorm& norm) {
  return {{"epsilon", norm.epsilon}};
}

template <class PerChannel>
requires requires(PerChannel layer) {
  layer.trained;
}
Json settings_json(const PerChannel& layer) {
  return {{"initial", layer.initial}, {"trained", layer.trained}};
}

Json settings_json(const layer::DropPath& drop) {
  return {{"rate", drop.rate}};
}

Json settings_json(const layer::SliceChannels& slice) {
  return {{"first", slice.first}, {"count", slice.count}};
}

Json settings_json(const layer::ChannelShuffle& shuffle) {
  return {{"groups", shuffle.groups}};
}

Json settings_json(const layer::Pad& pad) {
  Json settings = {{"padding", margins_json(pad.margins)}};
  if (pad.mode != PadMode::kZeros) {
    settings["mode"] = kPadModes[static_cast<int>(pad.mode)];
  }
  return settings;
}

Json settings_json(const layer::Resize& resize) {
  Json settings =
      resize.has_size() ? Json{{"size", extent_json(resize.size)}} : Json{{"scale", resize.scale}};
  settings["mode"] = kInterpolations[static_cast<int>(resize.mode)];
  settings["coordinates"] = kCoordinates[static_cast<int>(resize.coordinates)];
  if (resize.mode == Interpolation::kNearest) {
    settings["rounding"] = kRoundings[static_cast<int>(resize.rounding)];
  }
  return settings;
}

template <class WithBlock>
requires requires(WithBlock layer) {
  layer.block;
}
Json settings_json(const WithBlock& layer) {
  return {{"block", extent_json(layer.block)},
          {"mode", kBlockOrders[static_cast<int>(layer.mode)]}};
}

Json settings_json(const layer::GroupNorm& norm) {
  return {{"groups", norm.groups}, {"epsilon", norm.epsilon}, {"affine", norm.affine}};
}

Json settings_json(const layer::Prelu& prelu) {
  return {{"initial", prelu.initial}, {"shared", prelu.shared}};
}

template <class LayerWithNoSettings>
Json settings_json(const LayerWithNoSettings&) {
  return Json::object();
}

Json layer_json(const Graph& graph, LayerId id) {
  const Layer& layer = graph[id];
  Json object = {{"name", layer.name}, {"type", type_name(layer.kind)}};
  if (layer.inputs != std::vector{id - 1}) {
    for (const LayerId input : layer.inputs) {
      object["inputs"].push_back(graph[input].name);
    }
  }
  object.update(std::visit([](const auto& kind) { return settings_json(kind); }, layer.kind));
  return object;
}

Json schedule_json(const Schedule& schedule) {
  if (schedule == Schedule{.rates = {schedule.rates[0]}}) {
    return schedule.rates[0];
  }
  return {{"rates", schedule.rates},
          {"boundary_epochs", schedule.boundary_epochs},
          {"reference_batch_size", schedule.reference_batch_size},
          {"warmup_epochs", schedule.warmup_epochs},
          {"decay_epochs", schedule.decay_epochs},
          {"decay_factor", schedule.decay_factor},
          {"minimum", schedule.minimum}};
}

}  // namespace

std::string model_json(const Model& model) {
  const Shape input = model.graph[kInputLayer].output;
  const bool flat = input.size() == input.channels;
  Json document = {
      {"format", 2},
      {"name", model.name},
      {"data_name", model.data_name},
      {"default_batch_size", model.default_batch_size},
      {"learning_rate", schedule_json(model.learning_rate)},
      {"input", flat ? Json(input.channels) : Json{input.height, input.width, input.channels}}};
  if (const Graph& graph = model.graph; graph.is_classifier() && graph.outputs().size() == 1) {
    document["classes"] = graph.classes();
  } else {
    for (const GraphOutput& output : graph.outputs()) {
      document["outputs"].push_back(graph[output.layer].name);
    }
  }
  for (LayerId id = 1; id <= model.graph.last(); ++id) {
    document["layers"].push_back(layer_json(model.graph, id));
  }
  return json_text(document);
}

}  // namespace cnnbench
