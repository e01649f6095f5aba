#pragma once

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/tiling.cuh"

namespace cnnbench::kernels::cuda {

constexpr int kTileWarps = kTileThreads / kWarp;

// Two running sums for each channel of a thread's column.
template <class L>
struct ColumnSums {
  Floats<L::kChannels> first{}, second{};
};

using SharedSums = float2[kTileWarps][kLeastTileThreads];

CNNBENCH_DEVICE void add_to(float2& sum, float2 term) {
  sum.x += term.x;
  sum.y += term.y;
}

// Thread c gets the sums of the tile's channel c over the first `count` lines.
CNNBENCH_DEVICE float2 add_lines(const SharedSums& shared, unsigned count, unsigned channels) {
  __syncthreads();
  float2 total{0, 0};
  for (unsigned line = 0; line < count && threadIdx.x < channels; ++line) {
    add_to(total, shared[line][threadIdx.x]);
  }
  return total;
}

template <class L>
CNNBENCH_DEVICE float2 add_in_block(const Tiling& tiling, ColumnSums<L> sums, SharedSums& shared) {
  const unsigned columns = 1U << tiling.column_bits;
  for (unsigned distance = kWarp / 2; distance >= columns; distance /= 2) {
    CNNBENCH_UNROLL
    for (int k = 0; k < L::kChannels; ++k) {
      sums.first[k] += __shfl_xor_sync(kWholeWarp, sums.first[k], static_cast<int>(distance));
      sums.second[k] += __shfl_xor_sync(kWholeWarp, sums.second[k], static_cast<int>(distance));
    }
  }
  if (const unsigned lane = threadIdx.x % kWarp; lane < columns) {
    CNNBENCH_UNROLL
    for (int k = 0; k < L::kChannels; ++k) {
      shared[threadIdx.x / kWarp][lane * L::kChannels + k] = {sums.first[k], sums.second[k]};
    }
  }
  return add_lines(shared, blockDim.x / kWarp, columns * L::kChannels);
}

// Several threads share each channel, since one alone would wait for hundreds of loads in turn.
CNNBENCH_DEVICE float2 add_bands(const float2* partials, unsigned channels, SharedSums& shared) {
  constexpr int kBatch = 8;
  const unsigned lines = min(blockDim.x / channels, static_cast<unsigned>(kTileWarps));
  const unsigned line = threadIdx.x / channels;
  const unsigned channel = threadIdx.x % channels;
  if (line < lines) {
    float2 total{0, 0};
    for (unsigned first = line; first < gridDim.y; first += kBatch * lines) {
      float2 terms[kBatch];
      CNNBENCH_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const unsigned band = first + i * lines;
        terms[i] = band < gridDim.y ? __ldcg(&partials[band * channels + channel]) : float2{0, 0};
      }
      CNNBENCH_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        add_to(total, terms[i]);
      }
    }
    shared[line][channel] = total;
  }
  return add_lines(shared, lines, channels);
}

// Adds up the sums of all threads of the grid, which must all call this. Then one thread calls
// finish(channel, first sum, second sum) for each channel.
template <class L, class Finish>
CNNBENCH_DEVICE void finish_channels(const Tiling& tiling, const Reduction& reduction,
                                     const ColumnSums<L>& sums, const Finish& finish) {
  __shared__ __align__(16) SharedSums shared;
  const unsigned channels = L::kChannels << tiling.column_bits;
  float2 total = add_in_block(tiling, sums, shared);
  if (gridDim.y > 1) {
    const unsigned earlier_tiles = blockIdx.x * gridDim.y * channels;
    float2* partials = static_cast<float2*>(reduction.partials) + earlier_tiles;
    if (threadIdx.x < channels) {
      partials[blockIdx.y * channels + threadIdx.x] = total;
    }
    if (!is_last_block(&reduction.tickets[blockIdx.x], gridDim.y)) {
      return;
    }
    total = add_bands(partials, channels, shared);
  }
  const unsigned channel = blockIdx.x * channels + threadIdx.x;
  if (threadIdx.x < channels && channel < tiling.columns * L::kChannels) {
    finish(channel, total.x, total.y);
  }
}

}  // namespace cnnbench::kernels::cuda
