#pragma once

#include <string>

#include "graph/model.h"

namespace cnnbench {

// These read the JSON model format of docs/models.md. An error names the layer and the cause.
Model parse_model(const std::string& text);
Model read_model_file(const std::string& path);

// Returns text that parse_model reads back as the same model.
std::string model_json(const Model& model);

}  // namespace cnnbench
