#pragma once

#include "kernels/cpu/slices.h"

namespace cnnbench::kernels::cpu {
namespace {

// One output pixel and the inputs under it.
struct PoolOutput {
  const Pool& pool;
  int64_t y_element;
  int top, left;
  Span rows, columns;

  // Calls body(element of x's plane, position in the window) in row order. The loops unroll for the
  // usual window sizes.
  template <class Body>
  [[gnu::always_inline]] void for_each_tap(const Body& body) const {
    const int64_t row_stride = int64_t{pool.in.width} * kLanes;
    const int64_t first = first_element();
    const int first_tap = tap(rows.first, columns.first);
    const auto visit = [&](int height, int width) __attribute__((always_inline)) {
#pragma GCC unroll 3
      for (int h = 0; h < height; ++h) {
#pragma GCC unroll 3
        for (int w = 0; w < width; ++w) {
          body(first + h * row_stride + int64_t{w} * kLanes, first_tap + h * pool.window.width + w);
        }
      }
    };
    if (rows.size() == 3 && columns.size() == 3) {
      visit(3, 3);
    } else if (rows.size() == 2 && columns.size() == 2) {
      visit(2, 2);
    } else {
      visit(rows.size(), columns.size());
    }
  }

  int64_t first_element() const {
    return (int64_t{rows.first} * pool.in.width + columns.first) * kLanes;
  }
  int tap(int h, int w) const {
    return (h - top) * pool.window.width + w - left;
  }
  float share() const {
    return 1.0F / static_cast<float>(rows.size() * columns.size());
  }
};

// Calls begin_row(the rows of x under that row) before each row of outputs. `a` is passed by value,
// so that the compiler knows that the stores cannot alias it.
template <class BeginRow, class Body>
void for_each_output(const Pool a, int64_t image, int64_t block, const BeginRow& begin_row,
                     const Body body) {
  const PoolWindow& window = a.window;
  int64_t y_element = vector_at(a.out, image, block, 0);
  for (int h = 0; h < a.out.height; ++h) {
    const Span rows = covered(h, window.height, window.stride_height, window.top, a.in.height);
    begin_row(rows);
    for (int w = 0; w < a.out.width; ++w, y_element += kLanes) {
      body(PoolOutput{a, y_element, h * window.stride_height - window.top,
                      w * window.stride_width - window.left, rows,
                      covered(w, window.width, window.stride_width, window.left, a.in.width)});
    }
  }
}

// Returns the largest key(value) in the output's window, and records its first position in
// `argmax`.
template <class T, class Key>
[[gnu::always_inline]] inline Floats max_of(const T* x, const PoolOutput& output, const Key& key) {
  const Pool& a = output.pool;
  Floats largest = splat(-INFINITY);
  Floats poison{};
  Ints place = Ints{} + output.tap(output.rows.first, output.columns.first);
  output.for_each_tap([&](int64_t i, int tap) {
    const Floats value = key(load(x + i));
    place = value > largest ? Ints{} + tap : place;
    largest = value > largest ? value : largest;
    poison += value * 0;  // NaN if any value is not finite, which a maximum would hide
  });
  if (a.argmax != nullptr) {
    const Bytes bytes = __builtin_convertvector(__builtin_convertvector(place, HalfWords), Bytes);
    std::memcpy(a.argmax + output.y_element, &bytes, sizeof bytes);
  }
  return largest + poison;
}

template <class T>
[[gnu::always_inline]] inline void mean_of(const T* x, const PoolOutput& output) {
  Floats sum{};
  output.for_each_tap([&](int64_t i, int) { sum += load(x + i); });
  store(static_cast<T*>(output.pool.y) + output.y_element, sum * output.share());
}

template <class T>
void pool_forward(const Pool& a) {
  for_each_plane(a.out, [&](int64_t image, int64_t block) {
    const T* x = static_cast<const T*>(a.x) + vector_at(a.in, image, block, 0);
    const auto nothing = [](Span) {};
    if (a.window.is_max) {
      for_each_output(
          a, image, block, nothing, [x, y = static_cast<T*>(a.y)](const PoolOutput& output) {
            store(y + output.y_element, max_of(x, output, [](Floats value) { return value; }));
          });
    } else {
      for_each_output(a, image, block, nothing,
                      [x](const PoolOutput& output) { mean_of(x, output); });
    }
  });
}

template <class T>
[[gnu::always_inline]] inline void spread_gradient(const PoolOutput& output, float* sums) {
  const Pool& a = output.pool;
  const Floats dy = load(static_cast<const T*>(a.y) + output.y_element);
  if (!a.window.is_max) {
    const Floats share = dy * output.share();
    output.for_each_tap([&](int64_t i, int) { store(sums + i, load(sums + i) + share); });
    return;
  }
  const auto place = __builtin_convertvector(
      __builtin_convertvector(load_as<Bytes>(a.argmax + output.y_element), HalfWords), Ints);
  output.for_each_tap([&](int64_t i, int tap) {
    store(sums + i, load(sums + i) + (place == tap ? dy : Floats{}));
  });
}

// Returns the gradient of one plane of the input, summed in fp32: in `dx` itself if that is fp32.
// Each row is cleared just before it is first needed.
template <class T>
float* spread_plane(const Pool& a, int64_t image, int64_t block, T* dx) {
  const int64_t row_floats = int64_t{a.in.width} * kLanes;
  float* sums = sizeof(T) < sizeof(float)
                    ? a.planes + omp_get_thread_num() * row_floats * a.in.height
                    : reinterpret_cast<float*>(dx);
  int cleared = 0;
  const auto clear_through = [&](Span rows) {
    std::fill(sums + cleared * row_floats, sums + rows.end * row_floats, 0.0F);
    cleared = rows.end;
  };
  for_each_output(a, image, block, clear_through,
                  [sums](const PoolOutput& output) { spread_gradient<T>(output, sums); });
  clear_through({0, a.in.height});
  return sums;
}

template <class T>
void pool_backward(const Pool& a) {
  const int64_t plane_floats = a.in.pixels() * kLanes;
  for_each_plane(a.in, [&](int64_t image, int64_t block) {
    T* dx = static_cast<T*>(a.x) + vector_at(a.in, image, block, 0);
    const float* sums = spread_plane(a, image, block, dx);
    for (int64_t i = 0; sizeof(T) < sizeof(float) && i < plane_floats; i += kLanes) {
      store(dx + i, load(sums + i));
    }
  });
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
