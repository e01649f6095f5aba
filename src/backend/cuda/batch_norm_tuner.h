#pragma once

#include "backend/cuda/engine.h"

namespace cnnbench::cuda {

struct NormVerdict {
  EngineChooser::NormChoice choice;
  bool some_were_wrong = false;
};

// Times a batch norm on random data: in two launches with each grid size, and in each of the
// `persistent` ways. The fastest whose result agrees with the plain two launches wins.
NormVerdict tune_batch_norm(const Norm& norm, const std::vector<gpu::BlockGroups>& persistent,
                            const Lane& lane, cudaStream_t idle_stream);

}  // namespace cnnbench::cuda
