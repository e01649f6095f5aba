#include "backend/cuda/settings.h"

#include <algorithm>

#include "system/kernel_files.h"
#include "text/words.h"

namespace cnnbench::cuda {
namespace {

constexpr int kBranchSpan = 4;

// Only these cards are so fast that a launch matters, and have the room.
gpu::PersistentLimits persistent_limits(int compute_capability) {
  constexpr unsigned kPortableClusterBlocks = 8;
  if (compute_capability / 10 == 9 || compute_capability / 10 == 10) {
    return {size_t{228} << 10, kPortableClusterBlocks};
  }
  return {compute_capability == 80 ? size_t{164} << 10 : 0};
}

}  // namespace

std::vector<std::string> ways_left_out() {
  const std::vector<std::string> known = {
      "branch",  "epilogues",    "folds",        "in_place", "narrow_sums", "one_launch",
      "overlap", "paired_norms", "pooled_norms", "priority", "small_blocks"};
  std::vector<std::string> names = split(system::environment("CNNBENCH_WITHOUT"), ',');
  std::erase(names, "");
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) == 0) {
      refuse("CNNBENCH_WITHOUT takes {}, not {}", join(known, ", "), quote(name));
    }
  }
  return names;
}

bool is_left_out(std::string_view name) {
  return std::ranges::count(ways_left_out(), name) > 0;
}

Settings fastest_settings(const DeviceInfo& card, const PrepareOptions& options) {
  const bool is_persistent = options.fuse && !is_left_out("one_launch");
  return {.fuse = options.fuse,
          .deterministic = options.deterministic,
          .branch_span = is_left_out("branch") ? 0 : kBranchSpan,
          .epilogues = !is_left_out("epilogues"),
          .folds = !is_left_out("folds"),
          .in_place = !is_left_out("in_place"),
          .overlaps = !is_left_out("overlap"),
          .paired_norms = !is_left_out("paired_norms"),
          .pooled_norms = !is_left_out("pooled_norms"),
          .small_blocks = !is_left_out("small_blocks"),
          .persistent =
              is_persistent ? persistent_limits(card.compute_capability) : gpu::PersistentLimits{}};
}

Numerics numerics_of(const PrepareOptions& options) {
  return {options.deterministic, !is_left_out("narrow_sums")};
}

}  // namespace cnnbench::cuda
