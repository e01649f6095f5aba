#pragma once

#include <map>
#include <string_view>

#include "backend/cuda/engines/engine.h"

namespace cnnbench::cuda {

// The settings say which optimisations a program uses.
struct Settings {
  bool fuse = true;
  bool deterministic = false;
  // A wgrad is not needed before the update, so it can run on the side stream, concurrently with
  // this many of the fused ops that follow it.
  int side_stream_span = 0;
  std::map<TensorId, size_t> workspace_limits{};  // bytes, keyed by each convolution's result
  // A ReLU that is fused into a convolution writes no ReLU mask, so its whole output is kept for
  // the backward pass.
  bool epilogues = true;
  bool folds = true;         // see FusionRules
  bool in_place = true;      // concatenation by aliasing; see aliasing.h
  bool pdl = false;          // see gpu::Queue
  bool paired_norms = true;  // see FusionRules
  bool pooled_norms = true;  // see FusionRules
  bool small_blocks = true;  // see gpu::kBlocksPerSm
  gpu::PersistentLimits persistent{};
  bool runs_beside_nccl = false;
};

// Enables every optimisation that suits the card, except those named in CNNBENCH_WITHOUT.
Settings fastest_settings(const DeviceInfo& card, const PrepareOptions& options);

Numerics numerics_of(const PrepareOptions& options);

// The names in CNNBENCH_WITHOUT.
std::vector<std::string> disabled_methods();
bool is_disabled(std::string_view name);

}  // namespace cnnbench::cuda
