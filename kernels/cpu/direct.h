#pragma once

#include "kernels/cpu/epilogue.h"

// This is the CPU's direct convolution, as a GEMM of pixels by filters. A *slab* is one block of
// channels at one tap of the window, and the sum runs over slabs. A *tile* of pixels is multiplied
// by a *panel*, the weights of two vectors of filters, with all the sums in registers. A thread
// takes a *chunk* of tiles, which stays in its L2 cache while the panels stream past.
//
// A pointwise convolution reads x in place. Any other first gathers its chunk's slabs.
namespace cnnbench::kernels::cpu::direct {
namespace {

constexpr int kTile = kLanes == 16 ? 14 : 6;  // this leaves four registers for the operands
constexpr int kHalfTile = kTile / 2;
constexpr int64_t kLineBytes = 64;
constexpr int64_t kChunkBytes = 256 << 10;
constexpr int64_t kMinChunkTiles = 4;
constexpr int64_t kMaxChunkTiles = 32;

// One multiplication takes a word of 32 bits from each side: one float, or two channels in bf16.
template <class T>
constexpr int kWords = kLanes * sizeof(T) / sizeof(float);

inline int64_t slab_count(const Direct& a) {
  return block_count(a.in) * a.live_rows.size() * a.live_columns.size();
}

inline int64_t panel_count(const Direct& a) {
  return divide_up(block_count(a.out), 2);
}

template <class T>
size_t panel_bytes(const Direct& a) {
  return panel_count(a) * slab_count(a) * kWords<T> * 2 * sizeof(Floats);
}

// Writes the words of one slab of one block of filters. `taps` is [channel][filter], or for a
// turned convolution [filter][channel].
template <class T>
void write_slab(const float* taps, bool is_turned, Words* words) {
  T rows[kLanes][kLanes];
  for (int64_t i = 0; i < kLanes; ++i) {
    store(rows[i], load(taps + i * kLanes));
  }
  for (int k = 0; k < kWords<T>; ++k, words += 2) {
    if (is_turned) {
      Words column;
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) {
        column[lane] = load_as<uint32_t>(&rows[lane][k * kLanes / kWords<T>]);
      }
      *words = column;
    } else if constexpr (std::is_same_v<T, float>) {
      *words = load_as<Words>(rows[k]);
    } else {
      *words = interleaved(rows[2 * k], rows[2 * k + 1]);
    }
  }
}

// Writes `a.panels` from `a.w`, as [panel][slab][word][one of two vectors][filter].
template <class T>
void write_panels(const Direct& a) {
  const int64_t ins = block_count(a.in);
  const int64_t outs = block_count(a.out);
  const int64_t taps = int64_t{a.window.height} * a.window.width;
#pragma omp parallel for schedule(static) collapse(2)
  for (int64_t out = 0; out < outs; ++out) {
    for (int64_t in = 0; in < ins; ++in) {
      const int64_t slab = (out / 2 * ins + in) * (slab_count(a) / ins);
      Words* words = static_cast<Words*>(a.panels) + slab * kWords<T> * 2 + out % 2;
      for (int i = a.live_rows.first; i < a.live_rows.end; ++i) {
        for (int j = a.live_columns.first; j < a.live_columns.end; ++j, words += kWords<T> * 2) {
          const int64_t tap = int64_t{i} * a.window.width + j;
          const int64_t at =
              a.is_turned ? (in * outs + out + 1) * taps - 1 - tap : (out * ins + in) * taps + tap;
          write_slab<T>(a.w + at * kLanes * kLanes, a.is_turned, words);
        }
      }
    }
  }
}

// How the work is divided. Tiles do not cross from one *sheet* of pixels to the next. A sheet is an
// image if x is read in place, and otherwise the whole batch.
struct Split {
  bool is_in_place;
  int64_t sheet_pixels, sheet_tiles, tiles;
  int64_t chunks, parts;  // the panels are divided into parts

  int64_t chunk_tiles() const { return divide_up(tiles, chunks); }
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
  const int64_t tile_bytes = slab_count(a) * kTile * kLanes * sizeof(T);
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
  return split.is_in_place ? 0 : split.chunk_tiles() * slab_count(a) * kTile * kLanes;
}

template <class T>
size_t scratch_bytes(const Direct& a) {
  return a.threads * thread_values<T>(a, choose_split<T>(a)) * sizeof(T);
}

template <class T>
struct Tile {
  const T* x;
  int64_t slab_stride;
  int first, end;  // the pixels of the tile that are stored
  bool is_one_run;
  int64_t y[kTile];  // their elements in the first block of y
};

// The lines of the next panel, which a tile asks for while it works on this one.
struct Ahead {
  const char* next;
  int64_t lines_per_slab;
};

template <class T, int kPixels, int kVectors>
[[gnu::noinline]] void multiply(const Direct& a, const Tile<T>& tile, int64_t panel, Ahead ahead) {
  const int64_t slabs = slab_count(a);
  const Floats* w = static_cast<const Floats*>(a.panels) + panel * slabs * kWords<T> * 2;
  const T* x = tile.x;
  // The last block of channels may end in padding, which is left out.
  const int64_t whole_slabs = slabs - int64_t{a.live_rows.size()} * a.live_columns.size();
  const int last_words = (a.in.channels - 1) % kLanes * kWords<T> / kLanes + 1;
  Floats sums[kVectors][kPixels] = {};
  int64_t slab = 0;
  do {
#pragma GCC unroll 16
    for (size_t i = 0; i < size_t{kPixels} * kLanes; i += kLineBytes / sizeof(T)) {
      __builtin_prefetch(x + kTile * kLanes + i, 0, 2);
    }
    for (int64_t line = 0; line < ahead.lines_per_slab; ++line, ahead.next += kLineBytes) {
      __builtin_prefetch(ahead.next, 0, 2);
    }
    const auto* words = reinterpret_cast<const float*>(x);
    const int count = slab < whole_slabs ? kWords<T> : last_words;
    int64_t k = 0;
    do {
      const Floats filters[2] = {w[2 * k], w[2 * k + kVectors - 1]};
#pragma GCC unroll 14
      for (int i = 0; i < kPixels; ++i) {
        const Floats word = splat_word(words + i * kWords<T> + k);
#pragma GCC unroll 2
        for (int v = 0; v < kVectors; ++v) {
          sums[v][i] = add_products<T>(sums[v][i], word, filters[v]);
        }
      }
    } while (++k < count);
    w += kWords<T> * 2;
    x += tile.slab_stride;
  } while (++slab < slabs);
#pragma GCC unroll 2
  for (int v = 0; v < kVectors; ++v) {
    const Finisher<T> finisher(a.epilogue, a.out, a.y, 2 * panel + v);
    const int64_t block = (2 * panel + v) * a.out.pixels() * kLanes;
    if (tile.is_one_run && tile.end - tile.first == kPixels) {
      const int64_t first = block + tile.y[0];
#pragma GCC unroll 14
      for (int64_t i = 0; i < kPixels; ++i) {
        finisher.prefetch(first + (int64_t{2} * kTile + i) * kLanes);
        finisher.put(first + i * kLanes, sums[v][i]);
      }
      finisher.end_run(first, kPixels);
      continue;
    }
    Floats ragged[kPixels];
#pragma GCC unroll 14
    for (int i = 0; i < kPixels; ++i) {
      ragged[i] = sums[v][i];
    }
    for (int i = tile.first; i < tile.end; ++i) {
      finisher.put(block + tile.y[i], ragged[i]);
      finisher.end_run(block + tile.y[i], 1);
    }
  }
}

// Copies the slabs under the output pixels from `first` on, with zeros outside the image.
template <class T>
void gather(const Direct& a, int64_t first, int count, T* slabs) {
  struct Corner {
    int64_t image;
    int top, left;
  } corners[kTile];
  for (int i = 0; i < count; ++i) {
    const auto pixel = static_cast<int>((first + i) % a.out.pixels());
    corners[i] = {vector_at(a.in, (first + i) / a.out.pixels(), 0, 0),
                  pixel / a.out.width * a.window.stride_height - a.window.top,
                  pixel % a.out.width * a.window.stride_width - a.window.left};
  }
  alignas(Floats) static constexpr T kZeros[kLanes] = {};
  const int64_t blocks = block_count(a.in);
  const int64_t to_stride = slab_count(a) / blocks * kTile * kLanes;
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
Tile<T> make_tile(const Direct& a, const Split& split, int64_t index, T* room) {
  const int64_t sheet = index / split.sheet_tiles;
  const int64_t start = index % split.sheet_tiles * kTile;
  const auto count = static_cast<int>(std::min<int64_t>(kTile, split.sheet_pixels - start));
  Tile<T> tile{room, int64_t{kTile} * kLanes, 0, count, false, {}};
  if (split.is_in_place) {
    tile.end = count > kHalfTile ? kTile : kHalfTile;
    tile.first = tile.end - count;
    tile.x = static_cast<const T*>(a.x) + vector_at(a.in, sheet, 0, start - tile.first);
    tile.slab_stride = a.in.pixels() * kLanes;
  } else {
    gather(a, start, count, room);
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
void run_chunk(const Direct& a, const Split& split, int64_t chunk, int64_t part) {
  const int64_t first = split.tiles * chunk / split.chunks;
  const int64_t count = split.tiles * (chunk + 1) / split.chunks - first;
  const int64_t tile_values = thread_values<T>(a, split) / split.chunk_tiles();
  T* room = static_cast<T*>(a.scratch) + omp_get_thread_num() * thread_values<T>(a, split);
  Tile<T> tiles[kMaxChunkTiles];
  for (int64_t t = 0; t < count; ++t) {
    tiles[t] = make_tile(a, split, first + t, room + t * tile_values);
  }
  constexpr int64_t kSlabLines = kWords<T> * 2 * sizeof(Floats) / kLineBytes;
  const int64_t panels = panel_count(a);
  for (int64_t panel = panels * part / split.parts; panel < panels * (part + 1) / split.parts;
       ++panel) {
    const bool is_whole = 2 * panel + 1 < block_count(a.out);
    Ahead ahead{
        static_cast<const char*>(a.panels) + (panel + 1) * slab_count(a) * kSlabLines * kLineBytes,
        divide_up(kSlabLines, count)};
    for (int64_t t = 0; t < count; ++t) {
      const auto kernel = tiles[t].end > kHalfTile
                              ? (is_whole ? multiply<T, kTile, 2> : multiply<T, kTile, 1>)
                              : (is_whole ? multiply<T, kHalfTile, 2> : multiply<T, kHalfTile, 1>);
      kernel(a, tiles[t], panel, ahead);
      ahead.next += ahead.lines_per_slab * slab_count(a) * kLineBytes;
    }
  }
}

template <class T>
void run(const Direct& a) {
  const Split split = choose_split<T>(a);
#pragma omp parallel for schedule(static) collapse(2)
  for (int64_t part = 0; part < split.parts; ++part) {
    for (int64_t chunk = 0; chunk < split.chunks; ++chunk) {
      run_chunk<T>(a, split, chunk, part);
    }
  }
}

}  // namespace
}  // namespace cnnbench::kernels::cpu::direct
