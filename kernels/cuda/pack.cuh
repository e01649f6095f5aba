#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstring>
#include <type_traits>

#include "kernels/cuda/launch.cuh"

// These are vectorised loads and stores, and conversions between the stored types and fp32.
namespace cnnbench::kernels::cuda {

// Neighbouring values, moved by one instruction.
template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth) Pack {
  T values[kWidth];
};

// Eight 16-bit values are kept as four pairs. As single values they would take twice the registers,
// and splitting the pairs would stall until their load arrives.
template <class T>
concept Narrow = sizeof(T) == 2;

template <Narrow T>
struct alignas(16) Pack<T, 8> {
  uint32_t pairs[4];
};

template <int kWidth>
struct Floats {
  float values[kWidth];

  CNNBENCH_DEVICE float& operator[](int i) { return values[i]; }
  CNNBENCH_DEVICE float operator[](int i) const { return values[i]; }
};

template <int kWidth>
CNNBENCH_DEVICE void add_to(Floats<kWidth>& sums, const Floats<kWidth>& terms) {
  CNNBENCH_UNROLL
  for (int i = 0; i < kWidth; ++i) {
    sums[i] += terms[i];
  }
}

template <int kWidth>
CNNBENCH_DEVICE void add_scaled(Floats<kWidth>& sums, const Floats<kWidth>& terms, float factor) {
  CNNBENCH_UNROLL
  for (int i = 0; i < kWidth; ++i) {
    sums[i] += factor * terms[i];
  }
}

template <int kWidth>
CNNBENCH_DEVICE void multiply_by(Floats<kWidth>& products, const Floats<kWidth>& factors) {
  CNNBENCH_UNROLL
  for (int i = 0; i < kWidth; ++i) {
    products[i] *= factors[i];
  }
}

// The compiler would split the copy of a structure of halves, but not that of a built-in vector.
template <size_t kBytes>
using Word = std::conditional_t<
    kBytes == 16, uint4,
    std::conditional_t<kBytes == 8, uint2,
                       std::conditional_t<kBytes == 4, uint32_t,
                                          std::conditional_t<kBytes == 2, uint16_t, uint8_t>>>>;

// `index` counts packs.
template <class T, int kWidth>
CNNBENCH_DEVICE Pack<T, kWidth> load(const void* array, unsigned index) {
  const auto word = static_cast<const Word<sizeof(T) * kWidth>*>(array)[index];
  Pack<T, kWidth> pack;
  memcpy(static_cast<void*>(&pack), &word, sizeof pack);
  return pack;
}

template <class T, int kWidth>
CNNBENCH_DEVICE void store(void* array, unsigned index, const Pack<T, kWidth>& pack) {
  Word<sizeof pack> word;
  memcpy(&word, &pack, sizeof pack);
  static_cast<Word<sizeof pack>*>(array)[index] = word;
}

template <class To, class From>
CNNBENCH_DEVICE To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof to);
  return to;
}

template <class T, int kWidth>
CNNBENCH_DEVICE Floats<kWidth> widen(const Pack<T, kWidth>& pack) {
  Floats<kWidth> floats;
  CNNBENCH_UNROLL
  for (int i = 0; i < kWidth; ++i) {
    if constexpr (kWidth < 8) {
      floats[i] = static_cast<float>(pack.values[i]);
    } else if constexpr (std::is_same_v<T, __half>) {
      const auto pair = same_bits<__half2>(pack.pairs[i / 2]);
      floats[i] = i % 2 == 0 ? __low2float(pair) : __high2float(pair);
    } else {
      const uint32_t pair = pack.pairs[i / 2];
      floats[i] = same_bits<float>(i % 2 == 0 ? pair << 16 : pair & 0xFFFF0000);
    }
  }
  return floats;
}

template <class T, int kWidth>
CNNBENCH_DEVICE Pack<T, kWidth> narrow(const Floats<kWidth>& floats) {
  Pack<T, kWidth> pack;
  CNNBENCH_UNROLL
  for (int i = 0; i < kWidth; i += kWidth < 8 ? 1 : 2) {
    if constexpr (kWidth < 8) {
      pack.values[i] = static_cast<T>(floats[i]);
    } else if constexpr (std::is_same_v<T, __half>) {
      pack.pairs[i / 2] = same_bits<uint32_t>(__floats2half2_rn(floats[i], floats[i + 1]));
    } else {
      pack.pairs[i / 2] = same_bits<uint32_t>(__floats2bfloat162_rn(floats[i], floats[i + 1]));
    }
  }
  return pack;
}

template <class T, int kWidth>
CNNBENCH_DEVICE Floats<kWidth> load_floats(const void* array, unsigned index) {
  return widen(load<T, kWidth>(array, index));
}

template <class T>
CNNBENCH_DEVICE float load_float(const void* array, unsigned index) {
  return static_cast<float>(static_cast<const T*>(array)[index]);
}

template <class T>
CNNBENCH_DEVICE void store_float(void* array, unsigned index, float value) {
  static_cast<T*>(array)[index] = static_cast<T>(value);
}

template <class T>
constexpr int kPackWidth = 16 / sizeof(T);

// Calls body(T{}) with the type of `element`.
template <class Body>
cudaError_t with_type(Element element, const Body& body) {
  if (element == Element::kFloat) {
    return body(float{});
  }
  return element == Element::kHalf ? body(__half{}) : body(__nv_bfloat16{});
}

}  // namespace cnnbench::kernels::cuda
