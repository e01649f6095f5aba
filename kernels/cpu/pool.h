#pragma once

#include "kernels/cpu/slices.h"

namespace cnnbench::kernels::cpu {
namespace {

// One output pixel and the inputs under it.
struct PoolOutput {
  const Pool& pool;
  int64_t x_plane, y_element;
  int top, left;
  Span rows, columns;

  // Calls body(element of x, place in the window) in row order.
  template <class Body>
  void for_each_tap(const Body& body) const {
    for (int h = rows.first; h < rows.end; ++h) {
      for (int w = columns.first; w < columns.end; ++w) {
        body(x_plane + (int64_t{h} * pool.in.width + w) * kLanes, tap(h, w));
      }
    }
  }

  int tap(int h, int w) const { return (h - top) * pool.window.width + w - left; }
  float share() const { return 1.0F / static_cast<float>(rows.size() * columns.size()); }
};

template <class Body>
void for_each_output(const Pool& a, int64_t image, int64_t block, const Body& body) {
  const PoolWindow& window = a.window;
  const int64_t x_plane = vector_at(a.in, image, block, 0);
  int64_t y_element = vector_at(a.out, image, block, 0);
  for (int h = 0; h < a.out.height; ++h) {
    const Span rows = covered(h, window.height, window.stride_height, window.top, a.in.height);
    for (int w = 0; w < a.out.width; ++w, y_element += kLanes) {
      body(PoolOutput{a, x_plane, y_element, h * window.stride_height - window.top,
                      w * window.stride_width - window.left, rows,
                      covered(w, window.width, window.stride_width, window.left, a.in.width)});
    }
  }
}

template <class T>
void max_of(const PoolOutput& output) {
  const Pool& a = output.pool;
  Floats largest = splat(-INFINITY);
  Floats poison{};
  Ints place = Ints{} + output.tap(output.rows.first, output.columns.first);
  output.for_each_tap([&](int64_t i, int tap) {
    const Floats value = load(static_cast<const T*>(a.x) + i);
    place = value > largest ? Ints{} + tap : place;
    largest = value > largest ? value : largest;
    poison += value * 0;  // NaN if any value is not finite, which a maximum would hide
  });
  store(static_cast<T*>(a.y) + output.y_element, largest + poison);
  if (a.argmax != nullptr) {
    const Bytes bytes = __builtin_convertvector(place, Bytes);
    std::memcpy(a.argmax + output.y_element, &bytes, sizeof bytes);
  }
}

template <class T>
void mean_of(const PoolOutput& output) {
  Floats sum{};
  output.for_each_tap(
      [&](int64_t i, int) { sum += load(static_cast<const T*>(output.pool.x) + i); });
  store(static_cast<T*>(output.pool.y) + output.y_element, sum * output.share());
}

template <class T>
void pool_forward(const Pool& a) {
  for_each_plane(a.out, [&](int64_t image, int64_t block) {
    for_each_output(a, image, block, [&](const PoolOutput& output) {
      a.window.is_max ? max_of<T>(output) : mean_of<T>(output);
    });
  });
}

// Each input gathers from the outputs over it, so that dx is written once and rounded once.
template <class T>
Floats pooled_gradient(const Pool& a, int64_t y_plane, int h, int w, Span rows, Span columns) {
  const PoolWindow& window = a.window;
  Floats sum{};
  for (int row = rows.first; row < rows.end; ++row) {
    for (int column = columns.first; column < columns.end; ++column) {
      const int64_t i = y_plane + (int64_t{row} * a.out.width + column) * kLanes;
      const Floats dy = load(static_cast<const T*>(a.y) + i);
      if (window.is_max) {
        const int tap = (h + window.top - row * window.stride_height) * window.width + w +
                        window.left - column * window.stride_width;
        const auto place = __builtin_convertvector(
            __builtin_convertvector(load_as<Bytes>(a.argmax + i), HalfWords), Ints);
        sum += place == tap ? dy : Floats{};
      } else {
        const int taps =
            covered(row, window.height, window.stride_height, window.top, a.in.height).size() *
            covered(column, window.width, window.stride_width, window.left, a.in.width).size();
        sum += dy * (1.0F / static_cast<float>(taps));
      }
    }
  }
  return sum;
}

template <class T>
void pool_backward(const Pool& a) {
  const PoolWindow& window = a.window;
  std::vector<Span> columns(a.in.width);
  for (int w = 0; w < a.in.width; ++w) {
    columns[w] = covering(w, window.width, window.stride_width, window.left, a.out.width);
  }
  for_each_plane(a.in, [&, a](int64_t image, int64_t block) {
    const int64_t y_plane = vector_at(a.out, image, block, 0);
    T* dx = static_cast<T*>(a.x) + vector_at(a.in, image, block, 0);
    for (int h = 0; h < a.in.height; ++h) {
      const Span rows = covering(h, window.height, window.stride_height, window.top, a.out.height);
      for (int w = 0; w < a.in.width; ++w, dx += kLanes) {
        store(dx, pooled_gradient<T>(a, y_plane, h, w, rows, columns[w]));
      }
    }
  });
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
