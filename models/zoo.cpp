#include "models/zoo.h"

#include "error/error.h"
#include "graph/model_file.h"
#include "models/families.h"
#include "text/words.h"

namespace cnnbench::zoo {

std::vector<Model> all_models() {
  std::vector<Model> models;
  for (const auto add_family : {add_perceptrons, add_resnets, add_vggs}) {
    add_family(models);
  }
  return models;
}

Model find_model(const std::string& name, const std::string& data_name) {
  if (lower_case(name).ends_with(".json") || name.find('/') != std::string::npos) {
    return read_model_file(name);
  }
  std::vector<std::string> names;
  std::vector<std::string> its_data_names;
  for (Model& model : all_models()) {
    if (model.name == name && (data_name.empty() || model.data_name == data_name)) {
      return std::move(model);
    }
    if (model.name == name) {
      its_data_names.push_back(model.data_name);
    }
    names.push_back(model.name);
  }
  if (!its_data_names.empty()) {
    refuse("model {} is made for {}, not for {}", quote(name), join(its_data_names, " and "),
           quote(data_name));
  }
  refuse("unknown model {}.{} 'cnnbench models' lists them; a model file's name ends in .json",
         quote(name), suggestion(name, names));
}

}  // namespace cnnbench::zoo
