#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "plan/plan.h"

namespace cnnbench {

enum class DataType { kFloat, kHalf, kBfloat16, kInt32 };

constexpr size_t size_of(DataType type) {
  return type == DataType::kHalf || type == DataType::kBfloat16 ? 2 : 4;
}

constexpr int64_t round_up(int64_t count, int64_t multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

// The type of activations at a precision.
DataType stored_type(Precision precision);

// A tensor is stored as [n / n_block][c / c_block][h][w][c_block][n_block], with `n` and `c` padded
// by zeros. In NCHW c_block is 1, and in NHWC it is the number of padded channels.
struct Storage {
  DataType type = DataType::kFloat;
  Dims dims;
  Dims padded;
  int64_t c_block = 1;
  int64_t n_block = 1;

  size_t bytes() const { return padded.size() * size_of(type); }
  int64_t image_size() const { return padded.pixels() * padded.c; }

  Storage as(DataType other) const { return {other, dims, padded, c_block, n_block}; }
  bool operator==(const Storage&) const = default;
};

// These functions convert from and to logical N, H, W, C order. `pack` also zeroes the padding.
void pack(const Storage& storage, std::span<const float> values, std::byte* memory);
std::vector<float> unpack(const Storage& storage, const std::byte* memory);

// The nearest value of `type`, ties to even.
float round_to(DataType type, float value);

}  // namespace cnnbench
