#pragma once

#include "onnx/walk.h"

namespace cnnbench::onnx {

struct Ending {
  Graph graph;
  std::string note{};  // says where a tail was cut off, if one was
};

// Decides where the graph ends. The *tail* is the nodes between the file's outputs and the last
// values that our layers give. It is cut off if it is only reshapes, box arithmetic and
// suppression, with under 1% of the multiply-adds. Otherwise this refuses, with all the reasons.
Ending end_graph(const File& file, Walk& walk);

}  // namespace cnnbench::onnx
