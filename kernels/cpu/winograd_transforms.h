#pragma once

#include "kernels/cpu/lanes.h"

// Winograd's F(4x4, 3x3) turns a patch of 6 x 6 inputs into a tile of 4 x 4 outputs with 36
// multiplications instead of 144. The polynomials are evaluated at 0, +-kNear, +-kFar and infinity.
// The usual points 1 and 2 give rounding errors that are several times larger.
namespace cnnbench::kernels::cpu {
namespace {
namespace winograd {

constexpr int kTaps = 3;
constexpr int kTile = 4;
constexpr int kPatch = 6;
constexpr int kPoints = kPatch * kPatch;

constexpr float kNear = 0.625F;
constexpr float kFar = 1.5F;
constexpr float kNear2 = kNear * kNear;
constexpr float kFar2 = kFar * kFar;
// These are the inverse denominators of the Lagrange polynomials.
constexpr float kZeroScale = 1 / (kNear2 * kFar2);
constexpr float kNearScale = 1 / (2 * kNear2 * (kNear2 - kFar2));
constexpr float kFarScale = 1 / (2 * kFar2 * (kFar2 - kNear2));

template <int kCount>
struct Line {
  Floats at[kCount];
};

// Multiplies by the matrix B^T.
inline Line<kPatch> spread_inputs(const Line<kPatch>& line) {
  const auto& d = line.at;
  const Floats near_even = d[4] - kFar2 * d[2];
  const Floats near_odd = d[3] - kFar2 * d[1];
  const Floats far_even = d[4] - kNear2 * d[2];
  const Floats far_odd = d[3] - kNear2 * d[1];
  return {{near_even - kNear2 * (d[2] - kFar2 * d[0]), near_even + kNear * near_odd,
           near_even - kNear * near_odd, far_even + kFar * far_odd, far_even - kFar * far_odd,
           d[5] - kFar2 * d[3] - kNear2 * near_odd}};
}

// Multiplies by the matrix G.
inline Line<kPatch> spread_taps(const Line<kTaps>& line) {
  const auto& g = line.at;
  const Floats near = kNearScale * g[0] + kNearScale * kNear2 * g[2];
  const Floats far = kFarScale * g[0] + kFarScale * kFar2 * g[2];
  return {{kZeroScale * g[0], near + kNearScale * kNear * g[1], near - kNearScale * kNear * g[1],
           far + kFarScale * kFar * g[1], far - kFarScale * kFar * g[1], g[2]}};
}

// Multiplies by the matrix G^T.
inline Line<kTaps> collect_taps(const Line<kPatch>& line) {
  const auto& m = line.at;
  const Floats near = m[1] + m[2];
  const Floats far = m[3] + m[4];
  return {{kZeroScale * m[0] + kNearScale * near + kFarScale * far,
           kNearScale * kNear * (m[1] - m[2]) + kFarScale * kFar * (m[3] - m[4]),
           m[5] + kNearScale * kNear2 * near + kFarScale * kFar2 * far}};
}

// Multiplies by the matrix A.
inline Line<kPatch> spread_outputs(const Line<kTile>& line) {
  const auto& y = line.at;
  const Floats near_even = y[0] + kNear2 * y[2];
  const Floats near_odd = y[1] + kNear2 * y[3];
  const Floats far_even = y[0] + kFar2 * y[2];
  const Floats far_odd = y[1] + kFar2 * y[3];
  return {{y[0], near_even + kNear * near_odd, near_even - kNear * near_odd,
           far_even + kFar * far_odd, far_even - kFar * far_odd, y[3]}};
}

// Multiplies by the matrix A^T.
inline Line<kTile> collect_outputs(const Line<kPatch>& line) {
  const auto& m = line.at;
  const Floats near_even = m[1] + m[2];
  const Floats near_odd = m[1] - m[2];
  const Floats far_even = m[3] + m[4];
  const Floats far_odd = m[3] - m[4];
  return {{m[0] + near_even + far_even, kNear * near_odd + kFar * far_odd,
           kNear2 * near_even + kFar2 * far_even,
           m[5] + kNear * kNear2 * near_odd + kFar * kFar2 * far_odd}};
}

// A square grid of vectors. The strides count floats.
struct Square {
  float* first;
  int64_t row_stride, column_stride;

  float* at(int row, int column) const { return first + row * row_stride + column * column_stride; }
};

// Transforms the columns of `from` and then its rows, and calls put(row, column, value).
template <int kIn, int kOut, class Put>
[[gnu::always_inline]] inline void transform(Line<kOut> (*along)(const Line<kIn>&),
                                             const Square from, const Put& put) {
  Line<kIn> rows[kOut];
#pragma GCC unroll 6
  for (int j = 0; j < kIn; ++j) {
    Line<kIn> column;
#pragma GCC unroll 6
    for (int i = 0; i < kIn; ++i) {
      column.at[i] = load(from.at(i, j));
    }
    const Line<kOut> done = along(column);
#pragma GCC unroll 6
    for (int i = 0; i < kOut; ++i) {
      rows[i].at[j] = done.at[i];
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < kOut; ++i) {
    const Line<kOut> done = along(rows[i]);
#pragma GCC unroll 6
    for (int j = 0; j < kOut; ++j) {
      put(i, j, done.at[j]);
    }
  }
}

}  // namespace winograd
}  // namespace
}  // namespace cnnbench::kernels::cpu
