#pragma once

#include "kernels/cuda/divisor.cuh"
#include "kernels/cuda/pack.cuh"

// This tiling serves kernels that stream a tensor and need constants or sums per channel, such as
// batch norm. It sees the tensor as a matrix of packs. In NHWC a column is a pack of channels and a
// row is a pixel. In NCHW a column is one channel and a row is a pack of its pixels.
//
// A tile is a few adjacent columns, with all their rows. Several blocks may share a tile, and each
// block's share of the rows is called a band. A thread stays in one column and walks through the
// rows of its band, so it loads its channels' constants once and keeps their sums in registers.
//
// A sum per channel is then finished in two stages (see channel_sums.cuh). Each block adds up its
// own threads' sums. If the tile has several bands, the last of its blocks to finish adds up the
// partial sums of all of them (see block.cuh).
namespace cnnbench::kernels::cuda {

constexpr int kTileThreads = 512;
constexpr int kMaxColumnBits = 3;                     // eight packs fill a cache line
constexpr int kMinTileThreads = 8 << kMaxColumnBits;  // one thread per channel of a tile
constexpr int kMaxTilesPerSm = 16;

// The position of one pack that a thread visits.
struct PackIndex {
  unsigned pack;  // the pack's index in a tensor without gaps
  unsigned gaps;  // the number of a View's gaps before the pack
  unsigned turn;  // the number of packs that the thread has visited before
};

template <class T, int kPackValues, bool kLast>
struct Layout {
  using Type = T;
  using Packed = Pack<T, kPackValues>;
  static constexpr int kWidth = kPackValues;
  static constexpr bool kChannelsLast = kLast;
  // NOLINTNEXTLINE(bugprone-branch-clone): both are one where a pack is one value
  static constexpr int kChannels = kLast ? kPackValues : 1;  // channels per column

  // Which of the column's channels value i of a pack belongs to.
  static CNNBENCH_DEVICE int channel(int i) { return kLast ? i : 0; }

  static CNNBENCH_DEVICE Packed read(View view, PackIndex at) {
    return load<T, kWidth>(view.values, at.pack + at.gaps * (view.gap / kWidth));
  }
  static CNNBENCH_DEVICE Packed read_or_zeros(View view, PackIndex at) {
    return view ? read(view, at) : Packed{};
  }
  static CNNBENCH_DEVICE void write(View view, PackIndex at, const Packed& pack) {
    store(view.values, at.pack + at.gaps * (view.gap / kWidth), pack);
  }
};

template <class T>
using PackedChannels = Layout<T, kPackWidth<T>, true>;

// With one pixel per image, NHWC and NCHW are the same in memory.
inline bool packs_channels(const Images& images) {
  return (images.channels_last || images.pixels() == 1) &&
         images.padded_channels % pack_width(images.element) == 0;
}

inline int tile_pack_width(const Images& images) {
  const int width = pack_width(images.element);
  return packs_channels(images) || images.pixels() % width == 0 ? width : 1;
}

// Calls body(Layout{}).
template <class Body>
cudaError_t with_layout(const Images& images, const Body& body) {
  return with_type(images.element, [&](auto type) {
    using T = decltype(type);
    if (packs_channels(images)) {
      return body(PackedChannels<T>{});
    }
    return tile_pack_width(images) > 1 ? body(Layout<T, kPackWidth<T>, false>{})
                                       : body(Layout<T, 1, false>{});
  });
}

// A tile is 2^column_bits columns. Consecutive blocks share one tile, and their bands of rows are
// interleaved.
struct Tiling {
  unsigned rows, columns;
  int column_bits;
  Divisor rows_per_image;
  Divisor blocks_per_tile;
  int threads;
  unsigned skipped_tiles = 0;  // the tiles that a persistent grid has already finished

  CNNBENCH_PORTABLE unsigned tiles() const { return ((columns - 1) >> column_bits) + 1; }
  CNNBENCH_PORTABLE unsigned bands() const { return blocks_per_tile.divisor(); }
  Grid grid(size_t shared_bytes = 0) const {
    return {int64_t{tiles()} * bands(), threads, shared_bytes};
  }

  CNNBENCH_DEVICE unsigned tile() const {
    unsigned block = blockIdx.x;
    blocks_per_tile.divide(block);
    return skipped_tiles + block;
  }
  CNNBENCH_DEVICE unsigned band() const {
    unsigned block = blockIdx.x;
    return blocks_per_tile.divide(block);
  }
  CNNBENCH_DEVICE unsigned column() const {
    return (tile() << column_bits) + (threadIdx.x & ((1U << column_bits) - 1));
  }
};

// Large blocks run one to an SM, in waves. This returns the fewest bands with which the waves keep
// the SMs three quarters busy: 16 tiles on 30 SMs get 3 bands, and on 132 SMs they get 8.
inline unsigned bands_that_fill(unsigned tiles, unsigned sm_count) {
  unsigned bands = std::max(sm_count / tiles, 1U);
  while (4 * tiles * bands < 3 * sm_count * divide_up(tiles * bands, sm_count)) {
    ++bands;
  }
  return bands;
}

// In NHWC the grid has about Queue::blocks_per_sm blocks per SM. NCHW needs at least one block per
// channel, so it gets many waves of blocks, and a partly filled last wave costs little. `width` is
// the number of values in a pack.
inline Tiling tile(const Images& images, Queue queue, unsigned width) {
  constexpr unsigned kMinRowsPerThread = 4;
  constexpr unsigned kMaxBands = 512;
  const bool last = packs_channels(images);
  const int max_threads = queue.blocks_per_sm > 1 ? kTileThreads / 2 : kTileThreads;
  const unsigned columns = images.padded_channels / (last ? width : 1);
  const unsigned rows_per_image = images.pixels() / (last ? 1 : width);
  const unsigned rows = rows_per_image * images.count;
  int bits = 0;
  while (last && bits < kMaxColumnBits && (1U << bits) < columns) {
    ++bits;
  }
  const unsigned tiles = divide_up(columns, 1U << bits);
  const unsigned blocks = queue.sm_count * (last ? queue.blocks_per_sm : kMaxTilesPerSm);
  const unsigned useful = divide_up(rows, kMinRowsPerThread * (max_threads >> bits));
  const unsigned wanted =
      last && queue.blocks_per_sm == 1 ? bands_that_fill(tiles, blocks) : blocks / tiles;
  const unsigned bands = std::clamp(wanted, 1U, std::min(useful, kMaxBands));
  int threads = kMinTileThreads;
  while (threads < max_threads && kMinRowsPerThread * (threads >> bits) < rows) {
    threads *= 2;
  }
  return {rows, columns, bits, Divisor(rows_per_image), Divisor(bands), threads};
}

inline Tiling tile(const Images& images, Queue queue) {
  return tile(images, queue, tile_pack_width(images));
}

// This is for a kernel whose blocks may have only half of kTileThreads.
inline Tiling tile_in_small_blocks(const Images& images, Queue queue) {
  queue.blocks_per_sm = kBlocksPerSm.back();
  return tile(images, queue);
}

// The previous kernel leaves the end of its output in the L2 cache. So a reduction walks up from
// the last row. The next pass then finds the first rows in the cache and walks down.
enum class Walk { kDown, kUp };

// Calls use(spot, fetch(spot)) for this thread's rows. A batch of rows is fetched before any is
// used, to keep enough loads in flight.
template <class L, int kBatch, class Fetch, class Use>
CNNBENCH_DEVICE void for_each_row(const Tiling& tiling, Walk walk, const Fetch& fetch,
                                  const Use& use) {
  const unsigned column = tiling.column();
  const unsigned band = blockDim.x >> tiling.column_bits;
  const unsigned first = tiling.band() * band + (threadIdx.x >> tiling.column_bits);
  const unsigned step = tiling.bands() * band;
  const auto has = [&](unsigned turn) { return first + turn * step < tiling.rows; };
  const auto spot = [&](unsigned turn) {
    const unsigned place = first + turn * step;
    unsigned row = walk == Walk::kUp ? tiling.rows - 1 - place : place;
    if (L::kChannelsLast) {
      return PackIndex{row * tiling.columns + column, row, turn};
    }
    const unsigned within = tiling.rows_per_image.divide(row);
    return PackIndex{(row * tiling.columns + column) * tiling.rows_per_image.divisor() + within,
                     row, turn};
  };
  for (unsigned turn = 0; has(turn); turn += kBatch) {
    decltype(fetch(PackIndex{})) fetched[kBatch] = {};
    CNNBENCH_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (has(turn + i)) {
        fetched[i] = fetch(spot(turn + i));
      }
    }
    CNNBENCH_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      if (has(turn + i)) {
        use(spot(turn + i), fetched[i]);
      }
    }
  }
}

// Loads the per-channel values of a column, or returns `fallback` if `array` is null.
template <class L>
CNNBENCH_DEVICE Floats<L::kChannels> load_column(const float* array, unsigned column,
                                                 float fallback) {
  constexpr int kRun = L::kChannels < 4 ? L::kChannels : 4;
  Floats<L::kChannels> values;
  CNNBENCH_UNROLL
  for (int first = 0; first < L::kChannels; first += kRun) {
    Floats<kRun> run{};
    if (array != nullptr) {
      run = load_floats<float, kRun>(array, (column * L::kChannels + first) / kRun);
    }
    CNNBENCH_UNROLL
    for (int i = 0; i < kRun; ++i) {
      values[first + i] = array != nullptr ? run[i] : fallback;
    }
  }
  return values;
}

}  // namespace cnnbench::kernels::cuda
