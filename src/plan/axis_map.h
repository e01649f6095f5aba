#pragma once

#include <memory>
#include <vector>

#include "graph/layer.h"
#include "kernels/arguments.h"

namespace cnnbench {

// A sparse matrix that takes the rows, or the columns, of an image to those of another. Output i is
// the weighted sum of taps[starts[i]] up to taps[starts[i + 1]]. A resize and a reflected padding
// are such maps, and their gradients are the transposed ones. So one kernel serves them all.
struct AxisMap {
  std::vector<int32_t> starts{0};
  std::vector<kernels::Tap> taps{};
};

struct ImageMap {
  AxisMap rows, columns;
};

ImageMap image_map(const layer::Resize& resize, const Shape& input, const Shape& output);
ImageMap image_map(const layer::Pad& pad, const Shape& input, const Shape& output);
ImageMap transposed(const ImageMap& map, const Shape& input);

}  // namespace cnnbench
