#include <gtest/gtest.h>

#include <climits>

#include "kernels/cuda/batch_norm/persistent.cuh"
#include "kernels/random.h"

// What the small cases cannot reach: arithmetic near the limit of 2^31 values, and large cards.
namespace cnnbench::kernels::cuda {
namespace {

TEST(Divisor, AgreesWithDivisionUpToItsLimit) {
  for (uint64_t i = 0; i < 200000; ++i) {
    const uint64_t bits = random_bits(1, i);
    const auto divisor = static_cast<unsigned>(std::max<uint64_t>((bits & INT_MAX) >> (i % 31), 1));
    const auto any = static_cast<unsigned>(bits >> 33);
    for (const unsigned number : {any, any / divisor * divisor, divisor - 1, unsigned{INT_MAX}}) {
      unsigned quotient = number;
      ASSERT_EQ(Divisor(divisor).divide(quotient), number % divisor);
      ASSERT_EQ(quotient, number / divisor);
    }
  }
}

TEST(Tiling, StaysWithinTheGridAndTheTickets) {
  for (uint64_t i = 0; i < 20000; ++i) {
    const auto draw = [&](uint64_t key, int most) {
      return 1 + static_cast<int>(random_bits(key, i) % most);
    };
    const int sm_count = draw(1, 200);
    const bool last = i % 2 == 0;
    const int side = draw(2, 230);
    const int channels = draw(3, 1 << draw(4, 11)) * (last ? 8 : 1);
    const int count = draw(5, INT_MAX / (side * side * channels));
    const Images images{static_cast<Element>(i % 3), last, count, side, side, channels, channels};
    const Tiling tiling = tile(images, Queue{nullptr, sm_count, false, kBlocksPerSm[i / 6 % 3]});
    ASSERT_EQ(uint64_t{tiling.rows} * tiling.columns * tile_pack_width(images), images.size());
    ASSERT_GE(tiling.tiles() << tiling.column_bits, tiling.columns);
    ASSERT_TRUE(tiling.bands() == 1 ||
                2 * sizeof(unsigned) * tiling.tiles() <= ticket_bytes(sm_count));
    const size_t channels_per_tile = (packs_channels(images) ? pack_width(images.element) : 1)
                                     << tiling.column_bits;
    ASSERT_TRUE(tiling.bands() == 1 ||
                2 * sizeof(float2) * tiling.grid().blocks * channels_per_tile <=
                    partial_bytes(images, sm_count));
  }
}

TEST(Tiling, LargeBlocksKeepThreeQuartersOfTheSmsBusy) {
  const Images usual{Element::kHalf, true, 8, 14, 14, 1024, 1024};
  EXPECT_EQ(tile(usual, Queue{nullptr, 30}).grid().blocks, 48);
  for (int sm_count = 1; sm_count <= 200; ++sm_count) {
    for (int channels = 64; channels <= 4096; channels += 64) {
      const Images images{Element::kHalf, true, 256, 14, 14, channels, channels};
      const int64_t blocks = tile(images, Queue{nullptr, sm_count}).grid().blocks;
      ASSERT_GE(4 * blocks, 3 * divide_up(blocks, sm_count) * sm_count) << channels;
    }
  }
}

// A group that is not resident as a whole would wait for ever.
TEST(BlockGroups, AreResidentTogetherAndFitThePartialSumsAndTheTickets) {
  int formed = 0;
  for (uint64_t i = 0; i < 20000; ++i) {
    const auto draw = [&](uint64_t key, int most) {
      return 1 + static_cast<int>(random_bits(key, i) % most);
    };
    const int sm_count = draw(1, 200);
    const int side = draw(2, 1 << draw(6, 7));
    const int channels = 8 * draw(3, 1 << draw(4, 11));
    const int count = draw(5, std::min(INT_MAX / (side * side * channels), 1 << draw(7, 9)));
    const Images images{static_cast<Element>(i % 3), true, count, side, side, channels, channels};
    const int kept = draw(8, 3);
    const size_t shared_bytes = (i % 2 == 0 ? 164 : 228) << 10;
    const PersistentLimits limits{shared_bytes, i % 2 == 0 ? 1U : 8U};
    for (const BlockGroups groups : possible_block_groups(images, kept, sm_count, limits)) {
      ++formed;
      const Tiling tiling = tile(images, groups);
      const size_t channels_per_tile = pack_width(images.element) << groups.column_bits;
      ASSERT_LE(groups.blocks,
                groups.cooperative ? kPersistentBlocksPerSm * sm_count : limits.max_cluster_blocks);
      ASSERT_LE(row_cache_bytes(tiling, kept) + sizeof(SharedSums), shared_bytes / 2);
      ASSERT_TRUE(groups.blocks == 1 ||
                  (2 * sizeof(unsigned) * tiling.tiles() <= ticket_bytes(sm_count) &&
                   2 * sizeof(float2) * tiling.grid().blocks * channels_per_tile <=
                       persistent_partial_bytes(sm_count)));
    }
  }
  EXPECT_GT(formed, 5000);
}

}  // namespace
}  // namespace cnnbench::kernels::cuda
