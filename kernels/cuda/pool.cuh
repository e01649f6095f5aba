#pragma once

#include "kernels/cuda/positions.cuh"

// These functions walk the windows of a pool, starting from one input or one output.
namespace cnnbench::kernels::cuda {

CNNBENCH_DEVICE Span rows_under(const Pool& a, int h) {
  return covered(h, a.window.height, a.window.stride_height, a.window.top, a.in.height);
}

CNNBENCH_DEVICE Span columns_under(const Pool& a, int w) {
  return covered(w, a.window.width, a.window.stride_width, a.window.left, a.in.width);
}

// Nearly every pool has a stride of one or two. As constants, those need no integer division.
CNNBENCH_DEVICE Span outputs_over(int at, int kernel, int stride, int padding, int outputs) {
  if (stride == 2) {
    return covering(at, kernel, 2, padding, outputs);
  }
  return stride == 1 ? covering(at, kernel, 1, padding, outputs)
                     : covering(at, kernel, stride, padding, outputs);
}

// Returns the position of input (h, w) in the window of output (row, column).
CNNBENCH_DEVICE int tap_of(const PoolWindow& window, int row, int column, int h, int w) {
  return (h + window.top - row * window.stride_height) * window.width + w + window.left -
         column * window.stride_width;
}

// Calls body(values, tap) for the inputs under an output, in row order.
template <class P, class Body>
CNNBENCH_DEVICE void for_each_tap(const Pool& a, Position at, const Body& body) {
  const Span rows = rows_under(a, at.h);
  const Span columns = columns_under(a, at.w);
  for (int h = rows.first; h < rows.end; ++h) {
    for (int w = columns.first; w < columns.end; ++w) {
      body(widen(P::read(a.in, a.x, {at.n, h, w, at.c})), tap_of(a.window, at.h, at.w, h, w));
    }
  }
}

// For each value i of the pack, returns the first input in the window for which sign(i) * input is
// largest, and records that input's position in `argmax`.
template <class P, class Sign>
CNNBENCH_DEVICE Floats<P::kWidth> max_of(const Pool& a, Position at, unsigned index,
                                         const Sign& sign) {
  Floats<P::kWidth> largest{};
  int places[P::kWidth] = {};
  bool is_first = true;
  for_each_tap<P>(a, at, [&](const Floats<P::kWidth>& values, int tap) {
    CNNBENCH_UNROLL
    for (int i = 0; i < P::kWidth; ++i) {
      // A NaN wins, so that it reaches the loss.
      if (is_first || sign(i) * values[i] > sign(i) * largest[i] || isnan(values[i])) {
        largest[i] = values[i];
        places[i] = tap;
      }
    }
    is_first = false;
  });
  if (a.argmax != nullptr) {
    Pack<uint8_t, P::kWidth> bytes;
    CNNBENCH_UNROLL
    for (int i = 0; i < P::kWidth; ++i) {
      bytes.values[i] = static_cast<uint8_t>(places[i]);
    }
    store(a.argmax, index, bytes);
  }
  return largest;
}

CNNBENCH_DEVICE float share_of(const Pool& a, int row, int column) {
  return 1.0F / static_cast<float>(rows_under(a, row).size() * columns_under(a, column).size());
}

template <class P>
CNNBENCH_DEVICE Floats<P::kWidth> mean_of(const Pool& a, Position at) {
  const float share = share_of(a, at.h, at.w);
  Floats<P::kWidth> mean{};
  for_each_tap<P>(a, at, [&](const Floats<P::kWidth>& values, int) {
    CNNBENCH_UNROLL
    for (int i = 0; i < P::kWidth; ++i) {
      mean[i] += share * values[i];
    }
  });
  return mean;
}

// Adds to `dx` the gradients that input `at` gets from the outputs over it. Gathering them means
// that dx is written once, with no atomics.
template <class P>
CNNBENCH_DEVICE void gather_gradients(const Pool& a, Position at, Floats<P::kWidth>& dx) {
  const PoolWindow& window = a.window;
  const Span rows =
      outputs_over(at.h, window.height, window.stride_height, window.top, a.out.height);
  const Span columns =
      outputs_over(at.w, window.width, window.stride_width, window.left, a.out.width);
  for (int row = rows.first; row < rows.end && at.c < a.out.padded_channels; ++row) {
    for (int column = columns.first; column < columns.end; ++column) {
      const unsigned pack = pack_at<P::kWidth>(a.out, {at.n, row, column, at.c});
      const auto dy = widen(P::read(a.out, a.y, {at.n, row, column, at.c}));
      const auto places =
          window.is_max ? load<uint8_t, P::kWidth>(a.argmax, pack) : Pack<uint8_t, P::kWidth>{};
      const int tap = window.is_max ? tap_of(window, row, column, at.h, at.w) : 0;
      const float share = window.is_max ? 1 : share_of(a, row, column);
      CNNBENCH_UNROLL
      for (int i = 0; i < P::kWidth; ++i) {
        dx[i] += places.values[i] == tap ? share * dy[i] : 0;
      }
    }
  }
}

}  // namespace cnnbench::kernels::cuda
