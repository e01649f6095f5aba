#include <gtest/gtest.h>

#include <climits>

#include "kernels/cuda/tiling.cuh"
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
    const int multiprocessors = draw(1, 200);
    const bool last = i % 2 == 0;
    const int side = draw(2, 230);
    const int channels = draw(3, 1 << draw(4, 11)) * (last ? 8 : 1);
    const int count = draw(5, INT_MAX / (side * side * channels));
    const Images images{static_cast<Element>(i % 3), last, count, side, side, channels, channels};
    const Tiling tiling = tile(images, multiprocessors);
    ASSERT_EQ(uint64_t{tiling.rows} * tiling.columns * tile_pack_width(images), images.size());
    ASSERT_GE(tiling.grid.x << tiling.column_bits, tiling.columns);
    ASSERT_LE(tiling.grid.y, 65535U);
    ASSERT_TRUE(tiling.grid.y == 1 ||
                tiling.grid.x * sizeof(unsigned) <= ticket_bytes(multiprocessors));
  }
}

}  // namespace
}  // namespace cnnbench::kernels::cuda
