#pragma once

#include <variant>

#include "kernels/portable.h"

// The arguments of the kernels that are alike on the CPU and on CUDA. `Images` is each side's own
// description of a tensor. The ops of the same names define the results.
namespace cnnbench::kernels {

template <class Images>
struct Multiply {
  Images images;
  const void* a;
  const void* b;
  void* y;
};

template <class Images>
struct Shuffle {
  Images images;
  int groups;
  const void* x;
  void* y;
};

template <class Images>
struct Pad {
  Images in, out;
  int top, left;
  const void* x;
  void* y;
};

struct alignas(8) Tap {
  int32_t source;
  float weight;
};

// Output i along an axis is the weighted sum of the taps from starts[i] up to starts[i + 1].
struct Taps {
  const int32_t* starts;
  const Tap* taps;
};

template <class Images>
struct Resample {
  Images in, out;
  Taps rows, columns;
  const void* x;
  void* y;
};

// Each pixel of the image with fewer pixels holds a block of the other's pixels in its channels.
template <class Images>
struct MoveBlocks {
  Images in, out;
  bool to_space;  // whether `out` has the blocks of pixels
  int block_height, block_width;
  // Channel c at place p of a block is channel c * channel_step + p * place_step of the other.
  int channel_step, place_step;
  const void* x;
  void* y;
};

// Each side has a function `run` for each of these.
template <class Images>
using SharedKernel = std::variant<Multiply<Images>, Shuffle<Images>, Pad<Images>, Resample<Images>,
                                  MoveBlocks<Images>>;

// With dy, `result` is the gradient of x, and may be null.
template <class Images>
struct Prelu {
  Images images;
  bool is_shared;  // whether there is one slope for all channels
  void* x;
  const float* slope;
  void* result;
  void* dy;
  float* dslope;
};

}  // namespace cnnbench::kernels
