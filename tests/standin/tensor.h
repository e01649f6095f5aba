// Strided operands of the libraries, and their values as dense arrays.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace standin {

enum class Type { kFloat, kHalf, kBfloat16, kTf32 };

using Shape = std::array<std::int64_t, 4>;  // N, C, H, W
using Values = std::vector<double>;         // dense, with C fastest, then W, H and N

struct Tensor {
  Type type = Type::kFloat;
  Shape dims{};
  Shape strides{};  // in elements
  void* data = nullptr;
};

std::size_t element_bytes(Type type);
std::size_t element_count(const Shape& dims);

// From the first element to the end of the last.
std::size_t span_bytes(const Tensor& tensor);

// Tensors with gaps may interleave, so this answers only for those without.
bool packed_and_overlapping(const Tensor& a, const Tensor& b);

double rounded(double value, Type type);
void round_all(Values& values, Type type);

// These fault the device if the memory has been freed since the call that queued them.
Values load(const Tensor& tensor);
void store(const Values& values, const Tensor& tensor);
void scribble(void* workspace, std::size_t bytes);

// values = alpha * values + beta * previous, where a beta of 0 leaves `previous` unread.
void blend(Values& values, double alpha, double beta, const Tensor& previous);

// Repeats the addend along each dimension in which it has one element.
void add_broadcast(Values& values, const Shape& dims, Tensor addend);

void apply_relu(Values& values);

}  // namespace standin
