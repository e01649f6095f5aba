#pragma once

#include <optional>

#include "backend/cuda/engines/conv_problem.h"
#include "backend/cuda/engines/descriptor.h"

namespace cnnbench::cuda {

// Returns the problem as a cuDNN operation graph, or nothing if cuDNN rejects the graph. `handle`
// may be null.
std::optional<Descriptor> operation_graph(const ConvProblem& problem, cudnnHandle_t handle);

// The addresses of that graph's tensors.
Descriptor variant_pack(const ConvProblem& problem, const Operands& operands);

}  // namespace cnnbench::cuda
