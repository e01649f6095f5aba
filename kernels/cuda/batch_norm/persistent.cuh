#pragma once

#include "kernels/cuda/channel_sums.cuh"

// Persistent batch norm. A batch norm sums each channel and then uses the sums on every value,
// which takes two launches that both read the input. Here one launch does both. A group of blocks
// takes one tile of channels. Each block reads its rows once, keeps them in shared memory, and
// posts its partial sums in global memory. It then waits for the partial sums of the other blocks
// in its group, and finishes its rows from shared memory. The kernels are in batch_norm_forward.cu
// and batch_norm_backward.cu.
//
// That wait is a barrier between blocks. It would deadlock unless all blocks of the group are
// resident at the same time. CUDA guarantees
// that in three cases, and no other is used: the group is one block, the group is a thread block
// cluster, or the launch is cooperative. A cooperative grid must fit on the card as a whole, so its
// groups take one tile after another. A group that has started needs nothing from any other kernel,
// so neither NCCL nor another process can make it wait for ever.
namespace cnnbench::kernels::cuda {

constexpr int kPersistentThreads = 256;
constexpr int kPersistentBlocksPerSm = 2;

inline Tiling tile(const Images& images, BlockGroups groups) {
  const auto columns = static_cast<unsigned>(images.padded_channels / pack_width(images.element));
  return {images.rows(),          columns,           groups.column_bits, Divisor(images.pixels()),
          Divisor(groups.blocks), kPersistentThreads};
}

inline size_t row_cache_bytes(const Tiling& tiling, int cached) {
  const unsigned turns =
      divide_up(tiling.rows, tiling.bands() * (kPersistentThreads >> tiling.column_bits));
  return sizeof(uint4) * kPersistentThreads * turns * cached;
}

// The kernel's shared-memory limit is never lowered, since a captured graph may hold an earlier
// launch that needs more.
template <class Kernel>
cudaError_t allow_shared_bytes(Kernel kernel, size_t bytes) {
  constexpr size_t kWithoutAsking = 32 << 10;
  cudaFuncAttributes allowed{};
  cudaError_t status =
      bytes > kWithoutAsking ? cudaFuncGetAttributes(&allowed, kernel) : cudaSuccess;
  if (bytes > kWithoutAsking && status == cudaSuccess &&
      bytes > static_cast<size_t>(allowed.maxDynamicSharedSizeBytes)) {
    status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                  static_cast<int>(bytes));
  }
  return status;
}

// Calls kernel(arguments..., tiling, groups in the grid) with room to cache `cached` tensors.
template <class Kernel, class... Arguments>
cudaError_t launch_persistent(Kernel kernel, const Images& images, BlockGroups groups, int cached,
                              Queue queue, const Arguments&... arguments) {
  const Tiling tiling = tile(images, groups);
  Grid grid = tiling.grid(row_cache_bytes(tiling, cached));
  cudaError_t status = allow_shared_bytes(kernel, grid.shared_bytes);
  if (status == cudaSuccess && groups.cooperative) {
    int per_sm = 0;
    status = cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, kernel, grid.threads,
                                                           grid.shared_bytes);
    // CUDA refuses the launch if not even one group fits.
    const unsigned at_once = per_sm * queue.sm_count / groups.blocks;
    grid.blocks = std::clamp(at_once, 1U, tiling.tiles()) * groups.blocks;
    grid.co_residency = CoResidency::kWholeGrid;
  } else if (groups.blocks > 1) {
    grid.co_residency = CoResidency::kCluster;
    grid.cluster_blocks = groups.blocks;
  }
  return status != cudaSuccess
             ? status
             : launch(kernel, grid, queue, arguments..., tiling, grid.blocks / groups.blocks);
}

// This cache in shared memory holds `kCached` packs for each of a thread's rows. No thread reads
// another's packs.
template <class L, int kCached>
struct RowCache {
  static CNNBENCH_DEVICE void put(PackIndex at, int which, const typename L::Packed& pack) {
    store(memory(), index(at, which), pack);
  }
  static CNNBENCH_DEVICE typename L::Packed get(PackIndex at, int which) {
    return load<typename L::Type, L::kWidth>(memory(), index(at, which));
  }

 private:
  static CNNBENCH_DEVICE unsigned index(PackIndex at, int which) {
    return (at.turn * kCached + which) * kPersistentThreads + threadIdx.x;
  }
  static CNNBENCH_DEVICE void* memory() {
#ifdef __CUDACC__
    extern __shared__ uint4 row_cache[];
    return row_cache;
#else
    return host_shared_memory();
#endif
  }
};

// This class adds up the sums of a block group. A block posts each channel's two sums as one 64-bit
// word that is never zero, so the word is its own ready flag and needs no fence. The last block to
// read the group's words clears them.
template <class L>
class GroupSums {
 public:
  CNNBENCH_DEVICE GroupSums(const Tiling& tiling, const Reduction& reduction)
      : tiling_(tiling),
        channels_(L::kChannels << tiling.column_bits),
        words_(static_cast<uint64_t*>(reduction.partials) +
               size_t{tiling.tile()} * tiling.bands() * channels_),
        ticket_(&reduction.tickets[tiling.tile()]) {}

  // The thread that owns a channel (see own_channel) gets that channel's totals, which are the same
  // in every block.
  CNNBENCH_DEVICE float2 add(const ColumnSums<L>& sums) {
    __shared__ __align__(16) SharedSums shared;
    float2 total = add_in_block(tiling_, sums, shared);
    if (tiling_.bands() == 1) {
      return total;
    }
    if (threadIdx.x < channels_) {
      constexpr uint64_t kMinusZero = uint64_t{1} << 63;
      const auto word = same_bits<uint64_t>(total);
      words_[tiling_.band() * channels_ + threadIdx.x] = word != 0 ? word : kMinusZero;
    }
    total = add_bands(tiling_.bands(), channels_, shared,
                      [&](unsigned first, unsigned stride, unsigned end) {
                        return wait_and_add(first, stride, end);
                      });
    if (threadIdx.x == kPersistentThreads - 1) {
      earlier_readers_ = atomicInc(ticket_, tiling_.bands() - 1);
    }
    return total;
  }

  // This is separate from `add`, so that no thread waits for the atomic ticket before its work is
  // done.
  CNNBENCH_DEVICE void clear() const {
    if (tiling_.bands() > 1 &&
        __syncthreads_or(static_cast<int>(earlier_readers_ == tiling_.bands() - 1)) != 0) {
      for (unsigned i = threadIdx.x; i < tiling_.bands() * channels_; i += kPersistentThreads) {
        words_[i] = 0;
      }
    }
  }

 private:
  CNNBENCH_DEVICE float2 wait_and_add(unsigned first, unsigned stride, unsigned end) const {
    uint64_t words[kPartialsAtOnce] = {};
    const auto is_missing = [&](int i) { return words[i] == 0 && first + i * stride < end; };
    // A healthy wait takes microseconds. After several seconds the kernel fails instead of hanging.
    constexpr unsigned kMaxPolls = 1U << 24;
    unsigned polls = 0;
    for (bool waits = true; waits;) {
      if (++polls == kMaxPolls) {
        __trap();
      }
      CNNBENCH_UNROLL
      for (int i = 0; i < kPartialsAtOnce; ++i) {
        if (is_missing(i)) {
          words[i] = words_[first + i * stride];
        }
      }
      waits = false;
      CNNBENCH_UNROLL
      for (int i = 0; i < kPartialsAtOnce; ++i) {
        waits = waits || is_missing(i);
      }
#ifndef __CUDACC__
      if (waits) {
        host_wait_for_other_blocks();
      }
#endif
    }
    float2 total{0, 0};
    CNNBENCH_UNROLL
    for (const uint64_t word : words) {
      add_to(total, same_bits<float2>(word));
    }
    return total;
  }

  const Tiling& tiling_;
  unsigned channels_;
  volatile uint64_t* words_;
  unsigned* ticket_;
  unsigned earlier_readers_ = 0;
};

// Broadcasts `kCount` values from the thread that owns each channel to all threads of that
// channel's column.
template <class L, int kCount>
class ColumnBoard {
 public:
  CNNBENCH_DEVICE ColumnBoard(const Tiling& tiling, const Floats<kCount>& own)
      : column_(threadIdx.x & ((1U << tiling.column_bits) - 1)) {
    __shared__ __align__(16) float board[kCount][kMinTileThreads];
    if (threadIdx.x < kMinTileThreads) {
      CNNBENCH_UNROLL
      for (int i = 0; i < kCount; ++i) {
        board[i][threadIdx.x] = own[i];
      }
    }
    __syncthreads();
    board_ = board;
  }

  CNNBENCH_DEVICE Floats<L::kChannels> operator[](int i) const {
    return load_column<L>(board_[i], column_, 0);
  }

 private:
  unsigned column_;
  const float (*board_)[kMinTileThreads];
};

}  // namespace cnnbench::kernels::cuda
