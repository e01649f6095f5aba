#pragma once

#include "kernels/cpu/direct_multiply.h"

// This is the CPU's direct convolution, as a GEMM of pixels by filters. A *slab* is one block of
// channels at one tap of the window, and the sum runs over slabs. A *tile* of pixels is multiplied
// by a *panel*, the weights of two vectors of filters, with all the sums in registers. A thread
// takes a *chunk* of tiles, which stays in its L2 cache while the panels stream past.
//
// A pointwise convolution reads x in place. Any other first gathers its chunk's slabs. A very
// long sum would push the chunk out of the cache, so it is taken in *stages* of channels, each of
// which adds to y.
namespace cnnbench::kernels::cpu::direct {
namespace {

constexpr int64_t kChunkBytes = 256 << 10;
constexpr int64_t kMinChunkTiles = 4;
constexpr int64_t kMaxChunkTiles = 32;
constexpr int64_t kStageSlabs = 144;

// How the work is divided. Tiles do not cross from one *sheet* of pixels to the next. A sheet is an
// image if x is read in place, and otherwise the whole batch.
struct Split {
  bool is_in_place;
  int64_t sheet_pixels, sheet_tiles, tiles;
  int64_t chunks, parts;  // the panels are divided into parts
  int64_t stage_blocks;

  int64_t chunk_tiles() const { return divide_up(tiles, chunks); }
  int64_t first_pixel(int64_t tile) const {
    return tile / sheet_tiles * sheet_pixels + tile % sheet_tiles * kTile;
  }
};

template <class T>
Split choose_split(const Direct& a) {
  const PoolWindow& window = a.window;
  Split split{};
  split.is_in_place =
      window.height * window.width * window.stride_height * window.stride_width == 1 &&
      window.top == 0 && window.left == 0 && a.in.height == a.out.height &&
      a.in.width == a.out.width && a.out.pixels() / 2 >= kTile;
  const int64_t pixels = a.out.count * a.out.pixels();
  split.sheet_pixels = split.is_in_place ? a.out.pixels() : pixels;
  split.sheet_tiles = divide_up(split.sheet_pixels, kTile);
  split.tiles = pixels / split.sheet_pixels * split.sheet_tiles;
  // In bf16, y is too narrow for a partial sum.
  const int64_t stages = std::is_same_v<T, float> ? divide_up(slab_count(a), kStageSlabs) : 1;
  split.stage_blocks = divide_up(block_count(a.in), stages);
  const int64_t tile_bytes = split.stage_blocks * tap_count(a) * kTile * kLanes * sizeof(T);
  split.chunks =
      divide_up(split.tiles, std::clamp(kChunkBytes / tile_bytes, kMinChunkTiles, kMaxChunkTiles));
  // Threads share the larger of the two operands, and each reads all of the other.
  const bool shares_panels = pixels / 2 < a.out.channels && split.chunks < 4 * a.threads;
  split.parts =
      std::min(shares_panels ? a.threads : divide_up(a.threads, split.tiles), panel_count(a));
  const int64_t groups = divide_up(a.threads, split.parts);
  split.chunks = std::min(divide_up(split.chunks, groups) * groups, split.tiles);
  return split;
}

template <class T>
int64_t thread_values(const Direct& a, const Split& split) {
  return split.is_in_place
             ? 0
             : split.chunk_tiles() * split.stage_blocks * tap_count(a) * kTile * kLanes;
}

template <class T>
size_t scratch_bytes(const Direct& a) {
  return a.threads * thread_values<T>(a, choose_split<T>(a)) * sizeof(T);
}

inline Stage make_stage(const Direct& a, const Split& split, int64_t first_block) {
  const int64_t left = block_count(a.in) - first_block;
  Stage stage{first_block, std::min(split.stage_blocks, left), left <= split.stage_blocks,
              first_block == 0 ? a.epilogue : Epilogue{nullptr, a.y, a.epilogue.function}};
  if (!stage.is_last) {
    stage.epilogue.function.kind = Activation::kIdentity;
  }
  return stage;
}

// Copies the slabs under the output pixels from `first` on, with zeros outside the image.
template <class T>
void gather(const Direct& a, const Stage& stage, int64_t first, int count, T* slabs) {
  struct Corner {
    int64_t image;
    int top, left;
  } corners[kTile];
  for (int i = 0; i < count; ++i) {
    const auto pixel = static_cast<int>((first + i) % a.out.pixels());
    corners[i] = {vector_at(a.in, (first + i) / a.out.pixels(), stage.first_block, 0),
                  pixel / a.out.width * a.window.stride_height - a.window.top,
                  pixel % a.out.width * a.window.stride_width - a.window.left};
  }
  alignas(Floats) static constexpr T kZeros[kLanes] = {};
  const int64_t blocks = stage.blocks;
  const int64_t to_stride = tap_count(a) * kTile * kLanes;
  for (int row = a.live_rows.first; row < a.live_rows.end; ++row) {
    for (int column = a.live_columns.first; column < a.live_columns.end; ++column) {
      const T* from[kTile];
      int64_t strides[kTile];
      for (int i = 0; i < kTile; ++i) {
        const int h = i < count ? corners[i].top + row * a.dilation_height : -1;
        const int w = i < count ? corners[i].left + column * a.dilation_width : -1;
        const bool is_inside = h >= 0 && h < a.in.height && w >= 0 && w < a.in.width;
        from[i] = is_inside ? static_cast<const T*>(a.x) + corners[i].image +
                                  (int64_t{h} * a.in.width + w) * kLanes
                            : kZeros;
        strides[i] = is_inside ? a.in.pixels() * kLanes : 0;
      }
      for (int64_t block = 0; block < blocks; ++block) {
#pragma GCC unroll 14
        for (int i = 0; i < kTile; ++i) {
          std::memcpy(slabs + block * to_stride + i * kLanes, from[i] + block * strides[i],
                      kLanes * sizeof(T));
        }
      }
      slabs += kTile * kLanes;
    }
  }
}

// In place, a short last tile starts early, so that it reads nothing past its image.
template <class T>
Tile<T> make_tile(const Direct& a, const Split& split, const Stage& stage, int64_t index, T* room) {
  const int64_t sheet = index / split.sheet_tiles;
  const int64_t start = index % split.sheet_tiles * kTile;
  const auto count = static_cast<int>(std::min<int64_t>(kTile, split.sheet_pixels - start));
  Tile<T> tile{room, int64_t{kTile} * kLanes, 0, count, false, {}};
  if (split.is_in_place) {
    tile.end = count > kHalfTile ? kTile : kHalfTile;
    tile.first = tile.end - count;
    tile.x =
        static_cast<const T*>(a.x) + vector_at(a.in, sheet, stage.first_block, start - tile.first);
    tile.slab_stride = a.in.pixels() * kLanes;
  } else {
    gather(a, stage, start, count, room);
  }
  int64_t image = sheet + start / a.out.pixels();
  int64_t pixel = start % a.out.pixels();
  tile.is_one_run = pixel + count <= a.out.pixels();
  for (int i = tile.first; i < tile.end; ++i) {
    tile.y[i] = vector_at(a.out, image, 0, pixel);
    if (++pixel == a.out.pixels()) {
      pixel = 0;
      ++image;
    }
  }
  return tile;
}

template <class T>
struct Chunk {
  Stage stage;
  Tile<T> tiles[kMaxChunkTiles];
  int64_t count;
  int64_t first_pixel, end_pixel;  // counted through the batch
};

template <class T, int kVectors>
[[gnu::noinline]] void run_panel(const Direct& a, const Chunk<T>& chunk, int64_t index,
                                 bool prefetches_x) {
  Panel<T, kVectors> panel(a, chunk.stage, index, chunk.count);
  for (int64_t t = 0; t < chunk.count; ++t) {
    if (chunk.tiles[t].end > kHalfTile) {
      panel.template multiply<kTile>(chunk.tiles[t], prefetches_x);
    } else {
      panel.template multiply<kHalfTile>(chunk.tiles[t], prefetches_x);
    }
  }
  panel.end_pixels(a.out, chunk.first_pixel, chunk.end_pixel);
}

template <class T>
void run_chunk(const Direct& a, const Split& split, const Stage& stage, int64_t index,
               int64_t part) {
  const int64_t first = split.tiles * index / split.chunks;
  const int64_t end = split.tiles * (index + 1) / split.chunks;
  const int64_t tile_values = thread_values<T>(a, split) / split.chunk_tiles();
  T* room = static_cast<T*>(a.scratch) + omp_get_thread_num() * thread_values<T>(a, split);
  Chunk<T> chunk;
  chunk.stage = stage;
  chunk.count = end - first;
  chunk.first_pixel = split.first_pixel(first);
  chunk.end_pixel = split.first_pixel(end);
  for (int64_t t = 0; t < chunk.count; ++t) {
    chunk.tiles[t] = make_tile(a, split, stage, first + t, room + t * tile_values);
  }
  const int64_t first_panel = panel_count(a) * part / split.parts;
  for (int64_t panel = first_panel; panel < panel_count(a) * (part + 1) / split.parts; ++panel) {
    const bool is_whole = 2 * panel + 1 < block_count(a.out);
    (is_whole ? run_panel<T, 2> : run_panel<T, 1>)(a, chunk, panel,
                                                   split.is_in_place && panel == first_panel);
  }
}

template <class T>
void run(const Direct& a) {
  const Split split = choose_split<T>(a);
#pragma omp parallel for schedule(static) collapse(2)
  for (int64_t part = 0; part < split.parts; ++part) {
    for (int64_t chunk = 0; chunk < split.chunks; ++chunk) {
      for (int64_t block = 0; block < block_count(a.in); block += split.stage_blocks) {
        run_chunk<T>(a, split, make_stage(a, split, block), chunk, part);
      }
    }
  }
}

}  // namespace
}  // namespace cnnbench::kernels::cpu::direct
