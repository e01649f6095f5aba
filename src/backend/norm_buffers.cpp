#include "backend/norm_buffers.h"

namespace cnnbench {

kernels::Normalization NormBuffers::in(const Arena& arena) const {
  return {arena.at<float>(mean), arena.at<float>(variance), arena.at<float>(gamma),
          arena.at<float>(shift), epsilon};
}

NormBuffers declare_norm(MemoryMap& map, const step::Normalize* norm, const step::Bias* bias) {
  if (norm == nullptr) {
    return {.shift = map.tensor(bias != nullptr ? bias->bias : kNoTensor)};
  }
  return {map.tensor(norm->mean), map.tensor(norm->variance), map.tensor(norm->gamma),
          map.tensor(norm->beta), static_cast<float>(norm->epsilon)};
}

kernels::NormGradient NormGradientBuffers::in(const Arena& arena) const {
  return {norm.in(arena), arena.at<float>(dshift), arena.at<float>(dgamma), arena.at(dx)};
}

NormGradientBuffers declare_norm_gradient(MemoryMap& map, const step::NormalizeGradient* norm,
                                          const step::BiasGradient* bias, FoldedSum folded) {
  if (norm == nullptr) {
    return {.dshift = map.tensor(bias != nullptr ? bias->dbias : kNoTensor)};
  }
  return {{map.tensor(norm->mean),
           map.tensor(norm->variance),
           map.tensor(norm->gamma),
           {},
           static_cast<float>(norm->epsilon)},
          map.tensor(norm->dbeta),
          norm->gamma == kNoTensor ? map.workspace(map.storage(norm->dbeta).bytes())
                                   : map.tensor(norm->dgamma),
          map.tensor(folded.sum_or(norm->dx))};
}

}  // namespace cnnbench
