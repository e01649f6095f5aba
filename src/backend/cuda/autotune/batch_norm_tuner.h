#pragma once

#include "backend/cuda/engines/engine.h"

namespace cnnbench::cuda {

struct NormVerdict {
  EngineChooser::NormChoice choice;
  bool some_were_wrong = false;
  bool was_disturbed = false;  // the card lost time to other work
};

// Times the variants of a batch norm on random data: two launches with each grid size, and one
// launch with each of the `persistent` block groups. The winner is the fastest variant whose result
// agrees with that of the plain two launches.
NormVerdict tune_batch_norm(const Norm& norm, const std::vector<gpu::BlockGroups>& persistent,
                            const StreamContext& context, cudaStream_t idle_stream);

}  // namespace cnnbench::cuda
