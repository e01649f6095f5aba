#include "kernels/cuda/batch_norm/persistent.cuh"

namespace cnnbench::kernels::cuda {
namespace {

// Besides the row cache, shared memory holds the block's sums, its ColumnBoard, and what CUDA
// reserves.
constexpr size_t kOtherSharedBytes = sizeof(SharedSums) + (3 << 10);

// A kernel for two batch norms runs two reductions.
bool fits(const Tiling& tiling, int sm_count) {
  const size_t reductions = size_t{2} * tiling.tiles();
  const size_t words = reductions * tiling.bands() * (8U << tiling.column_bits);
  return tiling.bands() == 1 || (words * sizeof(uint64_t) <= persistent_partial_bytes(sm_count) &&
                                 reductions * sizeof(unsigned) <= ticket_bytes(sm_count));
}

}  // namespace

size_t persistent_partial_bytes(int sm_count) {
  constexpr size_t kPostsPerSm = 64;
  return sizeof(uint64_t) * kMinTileThreads * kPostsPerSm * sm_count;
}

// Narrow tiles make small groups, which exchange their sums sooner. Wide tiles make better use of
// cache lines.
std::vector<BlockGroups> possible_block_groups(const Images& images, int cached, int sm_count,
                                               PersistentLimits limits) {
  std::vector<BlockGroups> all;
  if (limits.shared_bytes_per_sm == 0 || !packs_channels(images)) {
    return all;
  }
  const auto offer = [&](BlockGroups groups) {
    if (fits(tile(images, groups), sm_count) && std::ranges::count(all, groups) == 0) {
      all.push_back(groups);
    }
  };
  const size_t room = limits.shared_bytes_per_sm / kPersistentBlocksPerSm - kOtherSharedBytes;
  const auto max_turns =
      static_cast<unsigned>(room / (sizeof(uint4) * kPersistentThreads * cached));
  for (const int bits : {2, 1, 3}) {
    const Tiling alone = tile(images, BlockGroups{bits, 1, false});
    const unsigned max_blocks = divide_up(alone.rows, kPersistentThreads >> bits);
    const unsigned min_blocks = divide_up(max_blocks, max_turns);
    const bool is_half_empty = bits > 1 && alone.columns <= 1U << (bits - 1);
    for (unsigned per_sm = 1; per_sm <= kPersistentBlocksPerSm && !is_half_empty; ++per_sm) {
      const unsigned resident = per_sm * sm_count;
      const unsigned groups_at_once = std::clamp(resident / min_blocks, 1U, alone.tiles());
      const unsigned blocks = std::clamp(resident / groups_at_once, min_blocks, max_blocks);
      if (min_blocks <= limits.max_cluster_blocks) {
        offer({bits, std::min(blocks, limits.max_cluster_blocks), false});
      }
      if (blocks > limits.max_cluster_blocks && blocks <= resident) {
        offer({bits, blocks, true});
      }
    }
  }
  return all;
}

}  // namespace cnnbench::kernels::cuda
