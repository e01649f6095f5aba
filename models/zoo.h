#pragma once

#include <string>
#include <vector>

#include "graph/model.h"

namespace cnnbench::zoo {

// Returns every built-in model. A name may appear once for each data set.
std::vector<Model> all_models();

// Returns a built-in model, or reads the model file if `name` is a path. With an empty `data_name`,
// it returns the first model of that name. An `image_size` of zero keeps the model's own.
Model find_model(const std::string& name, const std::string& data_name = "",
                 ImageSize image_size = {});

}  // namespace cnnbench::zoo
