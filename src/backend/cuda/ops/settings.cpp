#include "backend/cuda/ops/settings.h"

#include <algorithm>

#include "os/environment.h"
#include "text/words.h"

namespace cnnbench::cuda {
namespace {

constexpr int kSideStreamSpan = 4;

// Only these cards are fast enough for one launch to matter, and have enough shared memory.
gpu::PersistentLimits persistent_limits(int compute_capability) {
  constexpr unsigned kPortableClusterBlocks = 8;
  if (compute_capability / 10 == 9 || compute_capability / 10 == 10) {
    return {size_t{228} << 10, kPortableClusterBlocks};
  }
  return {compute_capability == 80 ? size_t{164} << 10 : 0};
}

}  // namespace

std::vector<std::string> disabled_methods() {
  const std::vector<std::string> known = {
      "branch",  "epilogues",    "folds",        "in_place", "narrow_sums", "one_launch",
      "overlap", "paired_norms", "pooled_norms", "priority", "small_blocks"};
  std::vector<std::string> names = split(os::environment("CNNBENCH_WITHOUT"), ',');
  std::erase(names, "");
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) == 0) {
      refuse("CNNBENCH_WITHOUT takes {}, not {}", join(known, ", "), quote(name));
    }
  }
  return names;
}

bool is_disabled(std::string_view name) {
  return std::ranges::count(disabled_methods(), name) > 0;
}

Settings fastest_settings(const DeviceInfo& card, const PrepareOptions& options) {
  const bool is_persistent = options.fuse && !is_disabled("one_launch");
  return {.fuse = options.fuse,
          .deterministic = options.deterministic,
          .side_stream_span = is_disabled("branch") ? 0 : kSideStreamSpan,
          .epilogues = !is_disabled("epilogues"),
          .folds = !is_disabled("folds"),
          .in_place = !is_disabled("in_place"),
          .pdl = !is_disabled("overlap"),
          .paired_norms = !is_disabled("paired_norms"),
          .pooled_norms = !is_disabled("pooled_norms"),
          .small_blocks = !is_disabled("small_blocks"),
          .persistent =
              is_persistent ? persistent_limits(card.compute_capability) : gpu::PersistentLimits{}};
}

Numerics numerics_of(const PrepareOptions& options) {
  return {options.deterministic, !is_disabled("narrow_sums")};
}

}  // namespace cnnbench::cuda
