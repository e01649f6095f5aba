// What an operation graph asks for, as plain data.
#pragma once

#include <optional>
#include <vector>

#include "convolution.h"
#include "cudnn_descriptor.h"

namespace standin {

struct Operand : Tensor {
  std::int64_t uid = 0;
  std::size_t alignment = 0;
  bool is_virtual = false;
};

// An addition, a ReLU or a swish.
struct Pointwise {
  cudnnPointwiseMode_t mode = CUDNN_POINTWISE_ADD;
  double upper_clip = 0;
  std::optional<Operand> addend;
  Operand output;
};

struct Problem {
  Convolution convolution;
  Operand first, second, output;  // in the order of `convolve`
  double alpha = 1;
  double beta = 0;
  std::vector<Pointwise> epilogue;
  std::vector<Operand> statistics;  // none, or the output's sums and sums of squares
};

// These fail as not supported beyond four dimensions and the three floating-point types.
Operand operand_of(const Descriptor& tensor);
Problem pass_of(const Descriptor& operation);

// Empty for a graph that is not one of the stand-in's patterns.
std::optional<Problem> problem_of(const Descriptor& graph);

}  // namespace standin
