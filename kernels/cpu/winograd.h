#pragma once

#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/winograd_transforms.h"

// This is the CPU's Winograd convolution. A thread transforms a chunk of tiles for all channels.
// Then, for one pair of filter vectors at a time, it does one GEMM at each of the 36 points. In
// training, the weights are transformed again for each chunk, which costs less than writing and
// loading a copy that is four times as large. Inference keeps that copy. No thread waits for
// another.
namespace cnnbench::kernels::cpu {
namespace {
namespace winograd {

// A GEMM tile has this many rows. With its operands it fills sixteen registers.
constexpr int kRows = 6;
constexpr int kPair = 2 * kLanes;
constexpr int kLineFloats = kLineBytes / sizeof(float);
constexpr int64_t kMaxChunkTiles = 96;
constexpr int64_t kTapFloats = int64_t{kLanes} * kLanes;
constexpr int64_t kBlockFloats = kTapFloats * kTaps * kTaps;

// Rows an odd number of cache lines apart fall into different sets of the cache.
inline int64_t odd_lines(int64_t floats) {
  return (divide_up(floats, kLineFloats) | 1) * kLineFloats;
}

// How the work is divided, and how each task's scratch memory is laid out, in floats.
struct Split {
  int64_t tiles_across, tiles_per_image, tiles, pairs, channels;
  int64_t groups = 1;  // groups of tiles
  // The filters are split into this many parts. Each part transforms its group's inputs again.
  int64_t parts = 1;
  int64_t chunk_tiles = 0;

  int64_t input_row() const { return odd_lines(channels + kRows); }
  int64_t input_plane() const { return odd_lines(chunk_tiles * input_row()); }
  int64_t filter_plane() const { return odd_lines((channels + kRows) * kPair); }
  int64_t output_plane() const { return odd_lines(chunk_tiles * kPair); }
  int64_t task_floats() const {
    return kPoints * (input_plane() + filter_plane() + output_plane());
  }
};

// Picks the split whose tasks take the fewest estimated cycles per input channel.
inline Split choose_split(const Winograd& a) {
  const int64_t across = divide_up(a.out.width, kTile);
  const int64_t an_image = across * divide_up(a.out.height, kTile);
  Split split{across, an_image, an_image * a.out.count, divide_up(block_count(a.out), 2),
              block_count(a.in) * kLanes};
  Split best = split;
  int64_t min_cycles = INT64_MAX;
  for (split.parts = 1; split.parts <= std::min<int64_t>(a.threads, split.pairs); ++split.parts) {
    split.groups = std::min(a.threads / split.parts, split.tiles);
    const int64_t tiles = divide_up(split.tiles, split.groups);
    const int64_t chunks = divide_up(tiles, kMaxChunkTiles);
    split.chunk_tiles = divide_up(tiles, chunks * kRows) * kRows;
    const int64_t cycles_per_pair = divide_up(tiles, kRows) * kRows * kPoints + chunks * 300;
    const int64_t cycles =
        tiles * 200 / kLanes + divide_up(split.pairs, split.parts) * cycles_per_pair;
    if (cycles < min_cycles) {
      min_cycles = cycles;
      best = split;
    }
  }
  return best;
}

inline int64_t weight_floats(const Winograd& a) {
  return block_count(a.out) * block_count(a.in) * kBlockFloats;
}

inline int64_t end_block(const Winograd& a, int64_t pair) {
  return std::min(2 * pair + 2, block_count(a.out));
}

// Calls body(nine taps in `weights`, their 36 points) for each channel of each block of a pair.
template <class Body>
void for_each_filter(const Winograd& a, int64_t pair, float* weights, Square points,
                     const Body& body) {
  const int64_t blocks = block_count(a.in);
  for (int64_t c = 0; c < blocks * kLanes; ++c) {
    for (int64_t block = 2 * pair; block < end_block(a, pair); ++block) {
      float* taps = weights + (block * blocks + c / kLanes) * kBlockFloats;
      body(Square{taps + c % kLanes * kLanes, kTaps * kTapFloats, kTapFloats},
           Square{points.first + c * kPair + block % 2 * kLanes, points.row_stride,
                  points.column_stride});
    }
  }
}

inline Square points_at(float* first, int64_t plane) {
  return {first, kPatch * plane, plane};
}

inline void transform_filters(const Winograd& a, int64_t pair, float* weights, Square to) {
  for_each_filter(a, pair, weights, to, [](Square taps, Square points) {
    transform(spread_taps, taps, [=](int i, int j, Floats u) { store(points.at(i, j), u); });
  });
}

// Transformed weights are kept as [pair][point][channel][filter].
inline int64_t kept_plane(const Winograd& a) {
  return block_count(a.in) * kLanes * kPair;
}

inline size_t point_bytes(const Winograd& a) {
  return divide_up(block_count(a.out), 2) * kPoints * kept_plane(a) * sizeof(float);
}

inline void write_points(const Winograd& a) {
#pragma omp parallel for schedule(static)
  for (int64_t pair = 0; pair < divide_up(block_count(a.out), 2); ++pair) {
    transform_filters(a, pair, a.w,
                      points_at(a.points + pair * kPoints * kept_plane(a), kept_plane(a)));
  }
}

// c[row] = the sum over k of a[row * row_stride + k * depth_stride] * b[k], in pairs of vectors.
// With a step, it also prefetches ahead[k * ahead_step].
[[gnu::always_inline]] inline void multiply(const float* a, int64_t row_stride,
                                            int64_t depth_stride, const float* b, int64_t depth,
                                            float* c, const float* ahead = nullptr,
                                            int64_t ahead_step = 0) {
  Floats sums[kRows][2] = {};
#pragma GCC unroll 2
  for (int64_t k = 0; k < depth; ++k, a += depth_stride, b += kPair) {
    const Floats low = load(b);
    const Floats high = load(b + kLanes);
    if (ahead_step != 0) {
      __builtin_prefetch(ahead + k * ahead_step, 0, 2);
    }
    if (row_stride == 1) {
      __builtin_prefetch(a + kLineFloats + kRows);
    }
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      const Floats factor = splat(a[row * row_stride]);
      sums[row][0] += factor * low;
      sums[row][1] += factor * high;
    }
  }
#pragma GCC unroll 6
  for (int64_t row = 0; row < kRows; ++row) {
    store(c + row * kPair, sums[row][0]);
    store(c + row * kPair + kLanes, sums[row][1]);
  }
}

// This is one thread's work on one chunk of tiles. Past the last tile, channel or block of filters,
// the GEMMs run on whatever the scratch memory holds, and those results are never read.
template <class T>
class Chunk {
 public:
  Chunk(const Winograd& a, const Split& split, float* scratch, int64_t first_tile, int64_t count)
      : a_(a),
        split_(split),
        count_(count),
        inputs_(scratch),
        filters_(inputs_ + kPoints * split.input_plane()),
        outputs_(filters_ + kPoints * split.filter_plane()) {
    for (int64_t t = 0; t < count; ++t) {
      const int64_t within = (first_tile + t) % split.tiles_per_image;
      tiles_[t] = {(first_tile + t) / split.tiles_per_image,
                   static_cast<int>(within / split.tiles_across * kTile),
                   static_cast<int>(within % split.tiles_across * kTile)};
    }
    transform_inputs();
  }

  void convolve(int64_t pair, float* weights) const {
    const int64_t row = split_.input_row();
    const int64_t kept = kept_plane(a_);
    // The GEMMs of one point share the prefetching of the next point's kept weights.
    const int64_t step = std::max<int64_t>(divide_up(kPair, divide_up(count_, kRows)), 1);
    if (a_.points == nullptr) {
      transform_filters(a_, pair, weights, points_at(filters_, split_.filter_plane()));
    }
    for (int point = 0; point < kPoints; ++point) {
      for (int64_t t = 0; t < count_; t += kRows) {
        const float* inputs = inputs_ + point * split_.input_plane() + t * row;
        float* outputs = outputs_ + point * split_.output_plane() + t * kPair;
        if (a_.points == nullptr) {
          multiply(inputs, row, 1, filters_ + point * split_.filter_plane(), split_.channels,
                   outputs);
        } else {
          const float* filters = a_.points + (pair * kPoints + point) * kept;
          multiply(inputs, row, 1, filters, split_.channels, outputs,
                   filters + kept + t / kRows * step * split_.channels, step);
        }
      }
    }
    for_each_output(pair, [&](const Tile& tile, int64_t block, Square points) {
      store_tile(tile, block, points);
    });
  }

  void add_wgrad(int64_t pair, float* sums, bool is_first) const {
    for_each_output(pair, [&](const Tile& tile, int64_t block, Square points) {
      Floats spare[kTile][kTile];
      transform(spread_outputs, window(a_.out, a_.y, block, tile, spare),
                [=](int i, int j, Floats d) { store(points.at(i, j), d); });
    });
    for (int point = 0; point < kPoints; ++point) {
      for (int64_t c = 0; c < split_.channels; c += kRows) {
        multiply(inputs_ + point * split_.input_plane() + c, 1, split_.input_row(),
                 outputs_ + point * split_.output_plane(), count_,
                 filters_ + point * split_.filter_plane() + c * kPair);
      }
    }
    for_each_filter(a_, pair, sums, points_at(filters_, split_.filter_plane()),
                    [=](Square taps, Square points) {
                      transform(collect_taps, points, [=](int i, int j, Floats dw) {
                        store(taps.at(i, j), is_first ? dw : dw + load(taps.at(i, j)));
                      });
                    });
  }

 private:
  struct Tile {
    int64_t image;
    int top, left;
  };

  // Returns the square of pixels that starts at `corner`. It is read in place, except in bf16 and
  // at the edge of the image, where it is copied into `spare` and padded with zeros.
  template <int kSide>
  static Square window(const Images& images, void* values, int64_t block, const Tile& corner,
                       Floats (&spare)[kSide][kSide]) {
    const auto holds = [&](int h, int w) {
      return h >= 0 && h < images.height && w >= 0 && w < images.width;
    };
    const auto [image, top, left] = corner;
    const int64_t row = int64_t{images.width} * kLanes;
    const int64_t first = vector_at(images, image, block, int64_t{top} * images.width + left);
    const bool is_inside = holds(top, left) && holds(top + kSide - 1, left + kSide - 1);
    if (is_inside && std::is_same_v<T, float>) {
      return {static_cast<float*>(values) + first, row, kLanes};
    }
    for (int i = 0; i < kSide; ++i) {
#pragma GCC unroll 6
      for (int j = 0; j < kSide; ++j) {
        spare[i][j] =
            is_inside || holds(top + i, left + j)
                ? load(static_cast<const T*>(values) + (first + i * row + int64_t{j} * kLanes))
                : Floats{};
      }
    }
    return {reinterpret_cast<float*>(spare), int64_t{kSide} * kLanes, kLanes};
  }

  // Channel blocks that share a cache line of the result are transformed together.
  void transform_inputs() const {
    constexpr int64_t kTogether = kLineFloats / kLanes;
    const int64_t blocks = block_count(a_.in);
    for (int64_t first = 0; first < blocks; first += kTogether) {
      for (int64_t t = 0; t < count_; ++t) {
        const Tile corner{tiles_[t].image, tiles_[t].top - a_.top, tiles_[t].left - a_.left};
        for (int64_t block = first; block < std::min(first + kTogether, blocks); ++block) {
          const Square points =
              points_at(inputs_ + t * split_.input_row() + block * kLanes, split_.input_plane());
          Floats spare[kPatch][kPatch];
          transform(spread_inputs, window(a_.in, a_.x, block, corner, spare),
                    [=](int i, int j, Floats v) { store(points.at(i, j), v); });
        }
      }
    }
  }

  template <class Body>
  void for_each_output(int64_t pair, const Body& body) const {
    for (int64_t t = 0; t < count_; ++t) {
      for (int64_t block = 2 * pair; block < end_block(a_, pair); ++block) {
        body(tiles_[t], block,
             points_at(outputs_ + t * kPair + block % 2 * kLanes, split_.output_plane()));
      }
    }
  }

  void store_tile(const Tile& tile, int64_t block, Square points) const {
    const Finisher<T> finisher(a_.epilogue, a_.out, a_.y, block);
    const int64_t row = int64_t{a_.out.width} * kLanes;
    const int64_t first =
        vector_at(a_.out, tile.image, block, int64_t{tile.top} * a_.out.width + tile.left);
    const int rows = std::min(a_.out.height - tile.top, kTile);
    const int columns = std::min(a_.out.width - tile.left, kTile);
    transform(collect_outputs, points, [&](int i, int j, Floats sum) CNNBENCH_INLINED {
      if (i < rows && j < columns) {
        finisher.put(first + i * row + int64_t{j} * kLanes, sum);
      }
    });
    for (int i = 0; i < rows; ++i) {
      finisher.end_run(first + i * row, columns);
    }
  }

  const Winograd a_;
  const Split split_;
  int64_t count_;
  float* inputs_;
  float* filters_;
  float* outputs_;
  Tile tiles_[kMaxChunkTiles];
};

// Calls body(chunk, pair, group, whether the chunk is its group's first).
template <class T, class Body>
void for_each_pair(const Winograd& a, const Split& split, const Body& body) {
#pragma omp parallel for schedule(static)
  for (int64_t task = 0; task < split.groups * split.parts; ++task) {
    const int64_t group = task / split.parts;
    const int64_t part = task % split.parts;
    const int64_t first = split.tiles * group / split.groups;
    const int64_t end = split.tiles * (group + 1) / split.groups;
    for (int64_t tile = first; tile < end; tile += split.chunk_tiles) {
      const Chunk<T> chunk(a, split, a.scratch + task * split.task_floats(), tile,
                           std::min(split.chunk_tiles, end - tile));
      for (int64_t pair = split.pairs * part / split.parts;
           pair < split.pairs * (part + 1) / split.parts; ++pair) {
        body(chunk, pair, group, tile == first);
      }
    }
  }
}

// Dgrad is a convolution with filters and channels swapped and the taps rotated by 180 degrees.
inline void turn_weights(const Winograd& a, float* turned) {
  const int64_t ins = block_count(a.in);
  const int64_t outs = block_count(a.out);
#pragma omp parallel for schedule(static) collapse(2)
  for (int64_t in = 0; in < ins; ++in) {
    for (int64_t out = 0; out < outs; ++out) {
      const float* __restrict from = a.w + (in * outs + out) * kBlockFloats;
      float* __restrict to = turned + (out * ins + in + 1) * kBlockFloats;
      for (int tap = 0; tap < kTaps * kTaps; ++tap, from += kTapFloats) {
        to -= kTapFloats;
        for (int i = 0; i < kLanes; ++i) {
          for (int j = 0; j < kLanes; ++j) {
            to[i * kLanes + j] = from[j * kLanes + i];
          }
        }
      }
    }
  }
}

// Each group of tiles has its own partial wgrad, and the first group's is `w` itself. This fixes
// the order of the sums.
template <class T>
void weight_gradient(const Winograd& a, const Split& split, float* others) {
  const int64_t floats = weight_floats(a);
  for_each_pair<T>(
      a, split, [&](const Chunk<T>& chunk, int64_t pair, int64_t group, bool is_first) {
        chunk.add_wgrad(pair, group == 0 ? a.w : others + (group - 1) * floats, is_first);
      });
  if (split.groups == 1) {
    return;
  }
#pragma omp parallel for schedule(static)
  for (int64_t i = 0; i < floats; i += kLanes) {
    Floats sum = load(a.w + i);
    for (int64_t other = 0; other + 1 < split.groups; ++other) {
      sum += load(others + other * floats + i);
    }
    store(a.w + i, sum);
  }
}

inline size_t scratch_bytes(const Winograd& a) {
  const Split split = choose_split(a);
  const int64_t copies = a.pass == Winograd::Pass::kWgrad
                             ? split.groups - 1
                             : (a.pass == Winograd::Pass::kDgrad ? 1 : 0);
  return (split.groups * split.parts * split.task_floats() + copies * weight_floats(a)) *
         sizeof(float);
}

template <class T>
void run(const Winograd& a) {
  const Split split = choose_split(a);
  float* copies = a.scratch + split.groups * split.parts * split.task_floats();
  if (a.pass == Winograd::Pass::kWgrad) {
    weight_gradient<T>(a, split, copies);
    return;
  }
  float* weights = a.w;
  if (a.pass == Winograd::Pass::kDgrad) {
    weights = copies;
    turn_weights(a, weights);
  }
  for_each_pair<T>(a, split, [&](const Chunk<T>& chunk, int64_t pair, int64_t, bool) {
    chunk.convolve(pair, weights);
  });
}

}  // namespace winograd
}  // namespace
}  // namespace cnnbench::kernels::cpu
