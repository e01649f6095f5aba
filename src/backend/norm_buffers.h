#pragma once

#include "backend/memory_map.h"
#include "kernels/batch_norm.h"
#include "plan/fusion.h"

// The kernel arguments of a batch norm, which the CPU and CUDA back ends share. Each function
// counts as a use of its buffers by the current fused op. Either op may be null.
namespace cnnbench {

kernels::Normalization declare_norm(MemoryMap& map, const op::Normalize* norm,
                                    const op::Bias* bias = nullptr);

// A batch norm without gamma gets a workspace for `dgamma`, on which its dx depends. With `folded`,
// that sum is written in place of dx.
kernels::NormGradient declare_norm_gradient(MemoryMap& map, const op::NormalizeGradient* norm,
                                            const op::BiasGradient* bias = nullptr,
                                            FoldedSum folded = {});

// A kernel computes an activation's slope from norm(tensor).
struct SlopeSource {
  TensorId tensor;
  kernels::Normalization norm;
};
SlopeSource declare_slope_source(MemoryMap& map, const BackwardChain& chain);

// The input of a batch norm's gradient, or kNoTensor for a null op.
inline TensorId input_of(const op::NormalizeGradient* norm) {
  return norm != nullptr ? norm->x : kNoTensor;
}

}  // namespace cnnbench
