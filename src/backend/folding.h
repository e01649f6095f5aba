#pragma once

#include <vector>

#include "backend/backend.h"

namespace cnnbench {

// In inference, a bias and a batch norm after a convolution are the same for every batch. So the
// three are one convolution with other weights and a bias. The values are in logical order.
struct FoldedParameters {
  std::vector<float> weights;
  std::vector<float> bias;
};

FoldedParameters fold(const Plan& plan, const ConvolutionChain& chain, TensorStore& tensors);

}  // namespace cnnbench
