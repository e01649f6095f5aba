#pragma once

#include "graph/graph.h"
#include "plan/plan_builder.h"

namespace cnnbench {

// The hidden dense layers of a perceptron, each of which has a bias and an activation. Empty for
// any other network.
std::vector<LayerId> pretrainable_layers(const Graph& graph);

struct Autoencoder {
  int layer;
  TensorId x;  // the clean input, which needs no gradient
  TensorId weight, bias;
  Activation function;
  uint64_t noise_key;
};

// Forward and backward steps of a denoising autoencoder with tied weights. It encodes
// h = function(weight * dropout(x) + bias), decodes transposed(weight) * h + visible_bias, and has
// the mean squared difference from x as the plan's loss.
void lower_autoencoder(PlanBuilder& builder, const Autoencoder& autoencoder, int loss_layer);

}  // namespace cnnbench
