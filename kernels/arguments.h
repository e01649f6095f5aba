#pragma once

#include <variant>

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

// Each side has a function `run` for each of these.
template <class Images>
using SharedKernel = std::variant<Multiply<Images>, Shuffle<Images>, Pad<Images>>;

}  // namespace cnnbench::kernels
