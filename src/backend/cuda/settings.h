#pragma once

#include <map>
#include <string_view>

#include "backend/cuda/engine.h"

namespace cnnbench::cuda {

// Which of the ways to go faster a program takes.
struct Settings {
  bool fuse = true;
  bool deterministic = false;
  // A weight gradient is not needed before the update, so it can run on a branch beside this many
  // of the operations that follow it.
  int branch_span = 0;
  std::map<TensorId, size_t> workspace_limits{};  // by the result of each convolution
  // A ReLU inside a product leaves no gate, so its whole output is kept for the backward pass.
  bool epilogues = true;
  bool folds = true;         // see FusionRules
  bool in_place = true;      // of concatenation
  bool overlaps = false;     // see gpu::Queue
  bool paired_norms = true;  // see FusionRules
  bool pooled_norms = true;  // see FusionRules
  bool small_blocks = true;  // see gpu::kBlocksPerSm
  gpu::PersistentLimits persistent{};
};

// All that suit the card, less those in CNNBENCH_WITHOUT.
Settings fastest_settings(const DeviceInfo& card, const PrepareOptions& options);

Numerics numerics_of(const PrepareOptions& options);

// The names in CNNBENCH_WITHOUT.
std::vector<std::string> ways_left_out();
bool is_left_out(std::string_view name);

}  // namespace cnnbench::cuda
