#include "backend/norm_buffers.h"

namespace cnnbench {

using kernels::Normalization;
using kernels::NormGradient;

Normalization declare_norm(MemoryMap& map, const op::Normalize* norm, const op::Bias* bias) {
  if (norm == nullptr) {
    return {.shift = map.floats(bias != nullptr ? bias->bias : kNoTensor)};
  }
  return {.mean = map.floats(norm->mean),
          .variance = map.floats(norm->variance),
          .gamma = map.floats(norm->gamma),
          .shift = map.floats(norm->beta),
          .epsilon = static_cast<float>(norm->epsilon)};
}

NormGradient declare_norm_gradient(MemoryMap& map, const op::NormalizeGradient* norm,
                                   const op::BiasGradient* bias, FoldedSum folded) {
  if (norm == nullptr) {
    return {.dshift = map.floats(bias != nullptr ? bias->dbias : kNoTensor)};
  }
  const op::Normalize forward{norm->x,   norm->mean, norm->variance, norm->gamma,
                              kNoTensor, kNoTensor,  norm->epsilon};
  return {.norm = declare_norm(map, &forward),
          .dshift = map.floats(norm->dbeta),
          .dgamma = norm->gamma == kNoTensor
                        ? map.at<float>(map.workspace(map.storage(norm->dbeta).bytes()))
                        : map.floats(norm->dgamma),
          .dx = map.write(folded.sum_or(norm->dx))};
}

SlopeSource declare_slope_source(MemoryMap& map, const BackwardChain& chain) {
  const auto& [normalize, bias, x] = chain.activation_input;
  if (x != kNoTensor && chain.activate->needs_input()) {
    return {x, declare_norm(map, normalize, bias)};
  }
  return {chain.activate != nullptr ? chain.activate->source() : kNoTensor, {}};
}

}  // namespace cnnbench
