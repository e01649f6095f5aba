#pragma once

#include <string>
#include <string_view>

#include "graph/model.h"

// Reads a network and its weights from an ONNX file. docs/onnx.md says what is supported.
namespace cnnbench {

// `image_size` is used where the file leaves the height and the width open, and may be zero.
Model read_onnx_file(const std::string& path, ImageSize image_size);

// The same for a file's bytes. `path` gives the model's name, and the folder of its external data.
Model parse_onnx(std::string_view bytes, const std::string& path, ImageSize image_size);

}  // namespace cnnbench
