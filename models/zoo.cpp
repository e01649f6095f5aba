#include "models/zoo.h"

#include <algorithm>
#include <array>

#include "error/error.h"
#include "graph/model_file.h"
#include "models/families.h"
#include "onnx/onnx_model.h"
#include "text/words.h"

namespace cnnbench::zoo {
namespace {

struct LeftOut {
  std::string_view name;
  std::string_view reason;
};

constexpr std::array<LeftOut, 2> kLeftOut{
    {{"ncf", "it recommends items, and has no convolution"},
     {"deepspeech2", "it recognises speech with recurrent layers"}}};

std::vector<Entry> entries() {
  std::vector<Entry> zoo;
  for (const auto add_family :
       {add_perceptrons, add_early_nets, add_vggs, add_inceptions, add_resnets,
        add_official_resnets, add_mobilenet, add_cifar_resnets, add_densenets, add_nasnets,
        add_resnexts, add_efficientnets, add_convnext, add_unet, add_ssd}) {
    add_family(zoo);
  }
  return zoo;
}

Model find_unscaled(std::string name, const std::string& data_name, ImageSize image_size) {
  if (lower_case(name).ends_with(".onnx")) {
    return read_onnx_file(name, image_size);
  }
  if (lower_case(name).ends_with(".json") || name.find('/') != std::string::npos) {
    return read_model_file(name);
  }
  if (name == "resnet18" || name == "resnet34") {
    name = "official_" + name;
  }
  for (const LeftOut& model : kLeftOut) {
    if (model.name == name) {
      refuse("tf_cnn_benchmarks' model {} is not supported: {}", quote(name), model.reason);
    }
  }
  std::vector<std::string> names;
  std::vector<std::string> its_data_names;
  for (const Entry& entry : entries()) {
    if (entry.name == name && (data_name.empty() || entry.data_name == data_name)) {
      return entry.build();
    }
    if (entry.name == name) {
      its_data_names.push_back(entry.data_name);
    }
    names.push_back(entry.name);
  }
  if (!its_data_names.empty()) {
    refuse("model {} is made for {}, not for {}; 'cnnbench models' lists each model's data{}",
           quote(name), join(its_data_names, " and "), quote(data_name),
           data_name == "mnist" ? ". Use --model=mlp or --model=models/examples/fashion.json" : "");
  }
  refuse(
      "unknown model {}.{} 'cnnbench models' lists them; a model file's name ends in .json or "
      ".onnx",
      quote(name), suggestion(name, names));
}

}  // namespace

std::vector<Model> all_models() {
  std::vector<Model> models;
  std::ranges::transform(entries(), std::back_inserter(models), &Entry::build);
  return models;
}

Model find_model(const std::string& name, const std::string& data_name, ImageSize image_size) {
  Model model = find_unscaled(name, data_name, image_size);
  const Shape own = model.graph[kInputLayer].output;
  // For a signal, one number is its length.
  if (own.height == 1 && own.width > 1 && image_size && image_size.height == image_size.width) {
    image_size.height = 1;
  }
  if (image_size && (own.height != image_size.height || own.width != image_size.width)) {
    try {
      if (own.height == 1 && own.width > 1 && image_size.height > 1) {
        refuse("its input has one spatial axis, so give one number");
      }
      model.graph = model.graph.with_image_size({image_size.height, image_size.width});
    } catch (const Error& error) {
      refuse("model {} cannot take --image_size={}: {}", quote(model.name), image_size.text(),
             error.what());
    }
    model.image_size = image_size;
  }
  return model;
}

}  // namespace cnnbench::zoo
