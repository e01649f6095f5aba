// The arithmetic of the three convolution passes, and of a matrix product.
#pragma once

#include <array>
#include <cstdint>

#include "tensor.h"

namespace standin {

enum class Pass { kForward, kBackwardData, kBackwardFilter };

struct Convolution {
  Pass pass = Pass::kForward;
  Shape x{};
  Shape w{};  // output channels, input channels of a group, height, width
  Shape y{};
  std::array<std::int64_t, 2> strides{1, 1};
  std::array<std::int64_t, 2> dilations{1, 1};
  std::array<std::int64_t, 2> pre_paddings{};
  bool flips_filter = false;
  std::array<std::int64_t, 2> post_paddings{};
};

// The inputs are x and w going forward, dy and w for the data, and x and dy for the filter.
Values convolve(const Convolution& convolution, const Values& first, const Values& second);

// Row i of `a` times row j of `b`, over columns [begin, end) of `depth`, with i fastest.
Values multiply_rows(const Values& a, const Values& b, std::size_t depth, std::size_t begin,
                     std::size_t end);

}  // namespace standin
