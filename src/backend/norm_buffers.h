#pragma once

#include "backend/memory_map.h"
#include "kernels/batch_norm.h"

// The buffers behind a batch norm's kernel arguments. Each `declare` function counts as a use of
// them by the current operation, and `in` gives their addresses once the arena is allocated.
namespace cnnbench {

struct NormBuffers {
  Buffer mean, variance, gamma, shift;
  float epsilon = 0;

  kernels::Normalization in(const Arena& arena) const;
};
// Either step may be null.
NormBuffers declare_norm(MemoryMap& map, const step::Normalize* norm,
                         const step::Bias* bias = nullptr);

struct NormGradientBuffers {
  NormBuffers norm;
  Buffer dshift, dgamma, dx;

  kernels::NormGradient in(const Arena& arena) const;
};
// Either step may be null. A batch norm without gamma gets a workspace for `dgamma`, on which its
// dx depends. With `folded`, that sum is written in place of dx.
NormGradientBuffers declare_norm_gradient(MemoryMap& map, const step::NormalizeGradient* norm,
                                          const step::BiasGradient* bias = nullptr,
                                          FoldedSum folded = {});

// The input of a batch norm's gradient, or none for a null step.
inline TensorId input_of(const step::NormalizeGradient* norm) {
  return norm != nullptr ? norm->x : kNoTensor;
}

}  // namespace cnnbench
