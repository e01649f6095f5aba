#pragma once

#include <string>
#include <vector>

#include "graph/model.h"

namespace cnnbench::zoo {

// Every built-in model. A name may appear once for each data set.
std::vector<Model> all_models();

// A built-in model, or the model file that `name` is the path of. An empty `data_name` takes the
// first model of that name.
Model find_model(const std::string& name, const std::string& data_name = "");

}  // namespace cnnbench::zoo
