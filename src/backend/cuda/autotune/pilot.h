#pragma once

#include "backend/cuda/autotune/candidates.h"

namespace cnnbench::cuda {

// A poor engine can take a hundred times as long as a good one. Under a watchdog that would reset
// the card, and cuDNN's naive engine can take minutes. So on a large problem such engines are first
// timed on a small part of the batch, and those that would take too long on all of it are removed.
// This throws Unsupported if the watchdog leaves a plain problem with no engine.
void drop_slow_engines(const ConvProblem& problem, std::vector<Candidates::Entry>& entries,
                       Numerics numerics, const StreamContext& context, cudaStream_t idle_stream);

}  // namespace cnnbench::cuda
