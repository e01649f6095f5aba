#include "tensor.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <functional>

#include "allocation.h"
#include "state.h"

namespace standin {
namespace {

void require_live(const void* start, std::size_t bytes) {
  require(on_device(start, bytes), cudaErrorIllegalAddress, "a library operand has been freed");
}

template <typename Element, typename Visit>
void visit_as(const Tensor& tensor, const Visit& visit) {
  const auto [images, channels, height, width] = tensor.dims;
  const Shape& strides = tensor.strides;
  for (std::int64_t n = 0; n < images; ++n) {
    for (std::int64_t h = 0; h < height; ++h) {
      for (std::int64_t w = 0; w < width; ++w) {
        auto* pixel =
            static_cast<Element*>(tensor.data) + n * strides[0] + h * strides[2] + w * strides[3];
        for (std::int64_t c = 0; c < channels; ++c) {
          visit(pixel[c * strides[1]]);
        }
      }
    }
  }
}

template <typename Visit>
void visit_elements(const Tensor& tensor, const Visit& visit) {
  require_live(tensor.data, span_bytes(tensor));
  if (tensor.type == Type::kHalf) {
    visit_as<__half>(tensor, visit);
  } else if (tensor.type == Type::kBfloat16) {
    visit_as<__nv_bfloat16>(tensor, visit);
  } else {
    visit_as<float>(tensor, visit);
  }
}

// TF32 keeps 10 of the 23 bits of the fraction, and rounds ties away from zero.
float to_tf32(float value) {
  const std::uint32_t bits = (std::bit_cast<std::uint32_t>(value) + 0x1000) & 0xFFFFE000;
  return std::isfinite(value) ? std::bit_cast<float>(bits) : value;
}

bool is_packed(const Tensor& tensor) {
  return span_bytes(tensor) == element_count(tensor.dims) * element_bytes(tensor.type);
}

}  // namespace

std::size_t element_bytes(Type type) {
  return type == Type::kHalf || type == Type::kBfloat16 ? 2 : 4;
}

std::size_t element_count(const Shape& dims) {
  return dims[0] * dims[1] * dims[2] * dims[3];
}

std::size_t span_bytes(const Tensor& tensor) {
  std::size_t elements = 1;
  for (std::size_t axis = 0; axis < tensor.dims.size(); ++axis) {
    elements += (tensor.dims[axis] - 1) * tensor.strides[axis];
  }
  return elements * element_bytes(tensor.type);
}

bool packed_and_overlapping(const Tensor& a, const Tensor& b) {
  const auto starts_before_end = [](const Tensor& first, const Tensor& second) {
    return std::less<const void*>()(first.data,
                                    static_cast<const char*>(second.data) + span_bytes(second));
  };
  return is_packed(a) && is_packed(b) && starts_before_end(a, b) && starts_before_end(b, a);
}

double rounded(double value, Type type) {
  const auto single = static_cast<float>(value);
  switch (type) {
    case Type::kHalf:
      return __half2float(__float2half(single));
    case Type::kBfloat16:
      return __bfloat162float(__float2bfloat16(single));
    case Type::kTf32:
      return to_tf32(single);
    case Type::kFloat:
      break;
  }
  return single;
}

void round_all(Values& values, Type type) {
  for (double& value : values) {
    value = rounded(value, type);
  }
}

Values load(const Tensor& tensor) {
  Values values(element_count(tensor.dims));
  double* next = values.data();
  visit_elements(tensor, [&](const auto& element) { *next++ = static_cast<float>(element); });
  return values;
}

void store(const Values& values, const Tensor& tensor) {
  const double* next = values.data();
  visit_elements(tensor, [&](auto& element) { element = static_cast<float>(*next++); });
}

void scribble(void* workspace, std::size_t bytes) {
  if (bytes > 0) {
    require_live(workspace, bytes);
    std::memset(workspace, 0xFF, bytes);
  }
}

void blend(Values& values, double alpha, double beta, const Tensor& previous) {
  const Values old = beta == 0 ? Values(values.size()) : load(previous);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = alpha * values[i] + beta * old[i];
  }
}

void add_broadcast(Values& values, const Shape& dims, Tensor addend) {
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    addend.strides[axis] = addend.dims[axis] == 1 ? 0 : addend.strides[axis];
  }
  addend.dims = dims;
  blend(values, 1, 1, addend);
}

void apply_relu(Values& values) {
  for (double& value : values) {
    value = value < 0 ? 0 : value;
  }
}

}  // namespace standin
