#pragma once

#include "backend/cuda/autotune/candidates.h"

namespace cnnbench::cuda {

// A poor engine can take a hundred times as long as a good one, which under a watchdog would reset
// the card. So the engines of a large problem first run on a small part of its batch. This removes
// those that would then take longer than safe_launch_seconds(). It throws Unsupported if that
// leaves a plain problem with no engine.
void drop_unsafe_engines(const ConvProblem& problem, std::vector<Engine>& engines,
                         Numerics numerics, const StreamContext& context, cudaStream_t idle_stream);

}  // namespace cnnbench::cuda
