#pragma once

#include "backend/cuda/ops/layout.h"
#include "backend/memory_map.h"

// Aliasing lets a tensor live in another tensor's memory, which saves a copy. There are two cases.
//
// An input of a concatenation can be a range of the output's channels, so its producer writes
// straight into the output and the concatenation copies nothing. The gradients work the same way.
// Such a tensor has gaps, where the other channels are (see gpu::View). Only some of our own
// kernels can skip gaps, so a tensor that any other kernel or a library touches is still copied.
//
// A dgrad whose result is added to an earlier gradient can accumulate into that gradient's buffer.
// The sum is then an alias of the earlier gradient, whose own values are lost.
namespace cnnbench::cuda {

// Makes the inputs of each concatenation aliases into its output, and their gradients aliases into
// its gradient, wherever that is possible.
void alias_concatenations(const Plan& plan, const Layout& layout, MemoryMap& map);

// Whether a library may accumulate into this gradient in place.
bool may_overwrite(const std::vector<std::vector<int>>& ops_reading, const MemoryMap& map,
                   TensorId gradient);

}  // namespace cnnbench::cuda
