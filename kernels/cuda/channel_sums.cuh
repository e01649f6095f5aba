#pragma once

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/tiling.cuh"

// These functions reduce the threads' per-channel sums over a block and then over a tile (see
// tiling.cuh).
namespace cnnbench::kernels::cuda {

constexpr int kTileWarps = kTileThreads / kWarp;
constexpr int kPartialsAtOnce = 8;

// Two running sums for each channel of a thread's column.
template <class L>
struct ColumnSums {
  Floats<2 * L::kChannels> both{};

  CNNBENCH_DEVICE void add(int i, float first, float second) {
    both[L::channel(i)] += first;
    both[L::kChannels + L::channel(i)] += second;
  }
};

using SharedSums = float2[kTileWarps][kMinTileThreads];

CNNBENCH_DEVICE void add_to(float2& sum, float2 term) {
  sum.x += term.x;
  sum.y += term.y;
}

// Adds the values of warp lanes that are `distance` apart. The lower lane gets the first half of
// the sums and the upper lane the second half, which halves the number of shuffles.
template <int kCount>
CNNBENCH_DEVICE Floats<kCount / 2> fold_lanes(const Floats<kCount>& values, int distance) {
  const bool is_upper = (threadIdx.x & distance) != 0;
  Floats<kCount / 2> sums;
  CNNBENCH_UNROLL
  for (int i = 0; i < kCount / 2; ++i) {
    const float low = values[i];
    const float high = values[kCount / 2 + i];
    sums[i] =
        (is_upper ? high : low) + __shfl_xor_sync(kWholeWarp, is_upper ? low : high, distance);
  }
  return sums;
}

// Thread c gets the sums of the tile's channel c over the first `count` lines of `shared`.
CNNBENCH_DEVICE float2 add_lines(const SharedSums& shared, unsigned count, unsigned channels) {
  __syncthreads();
  float2 total{0, 0};
  CNNBENCH_UNROLL
  for (unsigned line = 0; line < kTileWarps; ++line) {
    if (line < count && threadIdx.x < channels) {
      add_to(total, shared[line][threadIdx.x]);
    }
  }
  return total;
}

template <class L>
CNNBENCH_DEVICE float2 add_in_block(const Tiling& tiling, const ColumnSums<L>& sums,
                                    SharedSums& shared) {
  constexpr int kLeft = (L::kChannels + 1) / 2;  // values per lane after folding
  // This many neighbouring lanes hold the same kind of sum.
  constexpr unsigned kAlike = L::kChannels > 1 ? kWarp / 4 : kWarp / 2;
  Floats<kLeft> left;
  if constexpr (L::kChannels > 1) {
    left = fold_lanes(fold_lanes(sums.both, kWarp / 2), kWarp / 4);
  } else {
    left = fold_lanes(sums.both, kWarp / 2);
  }
  const unsigned columns = 1U << tiling.column_bits;
  for (unsigned distance = kAlike / 2; distance >= columns; distance /= 2) {
    CNNBENCH_UNROLL
    for (int k = 0; k < kLeft; ++k) {
      left[k] += __shfl_xor_sync(kWholeWarp, left[k], static_cast<int>(distance));
    }
  }
  if (const unsigned lane = threadIdx.x % kWarp; lane % kAlike < columns) {
    const unsigned first = lane % kAlike * L::kChannels + lane % (kWarp / 2) / kAlike * kLeft;
    CNNBENCH_UNROLL
    for (int k = 0; k < kLeft; ++k) {
      float2& pair = shared[threadIdx.x / kWarp][first + k];
      (lane < kWarp / 2 ? pair.x : pair.y) = left[k];
    }
  }
  return add_lines(shared, blockDim.x / kWarp, columns * L::kChannels);
}

// Adds up the partial sums of all bands. Several threads share each channel, since one thread alone
// would wait for hundreds of loads in turn. add_some(first, stride, end) adds up to kPartialsAtOnce
// of the tile's partial sums.
template <class AddSome>
CNNBENCH_DEVICE float2 add_bands(unsigned bands, unsigned channels, SharedSums& shared,
                                 const AddSome& add_some) {
  const unsigned lines = min(blockDim.x / channels, static_cast<unsigned>(kTileWarps));
  const unsigned stride = lines * channels;
  float2 total{0, 0};
  if (threadIdx.x < stride) {
    for (unsigned first = threadIdx.x; first < bands * channels;
         first += kPartialsAtOnce * stride) {
      add_to(total, add_some(first, stride, bands * channels));
    }
  }
  __syncthreads();  // add_in_block has read the array
  if (threadIdx.x < stride) {
    shared[threadIdx.x / channels][threadIdx.x % channels] = total;
  }
  return add_lines(shared, lines, channels);
}

// Returns the channel whose total this thread receives, or -1 if there is none.
template <class L>
CNNBENCH_DEVICE int own_channel(const Tiling& tiling) {
  const unsigned channels = L::kChannels << tiling.column_bits;
  const unsigned channel = tiling.tile() * channels + threadIdx.x;
  const bool exists = threadIdx.x < channels && channel < tiling.columns * L::kChannels;
  return exists ? static_cast<int>(channel) : -1;
}

// A kernel may run two reductions. This gives number `which` its own partial sums and tickets.
template <class L>
CNNBENCH_DEVICE Reduction nth_reduction(const Reduction& first, const Tiling& tiling, int which) {
  const unsigned earlier_tiles = tiling.bands() > 1 ? which * tiling.tiles() : 0;
  const unsigned earlier_sums =
      earlier_tiles * tiling.bands() * (L::kChannels << tiling.column_bits);
  return {static_cast<float2*>(first.partials) + earlier_sums, first.tickets + earlier_tiles};
}

// Adds up the sums of all threads of the grid with a last-block reduction (see block.cuh). Every
// thread must call this. Then one thread per channel calls finish(channel, both sums).
template <class L, class Finish>
CNNBENCH_DEVICE void finish_channels(const Tiling& tiling, const Reduction& reduction,
                                     const ColumnSums<L>& sums, const Finish& finish) {
  __shared__ __align__(16) SharedSums shared;
  const unsigned channels = L::kChannels << tiling.column_bits;
  float2 total = add_in_block(tiling, sums, shared);
  if (tiling.bands() > 1) {
    const unsigned earlier_tiles = tiling.tile() * tiling.bands() * channels;
    float2* partials = static_cast<float2*>(reduction.partials) + earlier_tiles;
    if (threadIdx.x < channels) {
      partials[tiling.band() * channels + threadIdx.x] = total;
    }
    if (!is_last_block(&reduction.tickets[tiling.tile()], tiling.bands())) {
      return;
    }
    const auto add_some = [&](unsigned first, unsigned stride, unsigned end) {
      float2 sum{0, 0};
      CNNBENCH_UNROLL
      for (int i = 0; i < kPartialsAtOnce; ++i) {
        const unsigned index = first + i * stride;
        add_to(sum, index < end ? __ldcg(&partials[index]) : float2{0, 0});
      }
      return sum;
    };
    total = add_bands(tiling.bands(), channels, shared, add_some);
  }
  if (const int channel = own_channel<L>(tiling); channel >= 0) {
    finish(channel, total);
  }
}

}  // namespace cnnbench::kernels::cuda
