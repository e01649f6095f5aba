#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstring>
#include <type_traits>

#include "kernels/cuda/launch.cuh"

namespace cnnbench::kernels::cuda {

// Neighbouring values, moved by one instruction.
template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth) Pack {
  T values[kWidth];
};

template <int kWidth>
struct Floats {
  float values[kWidth];

  CNNBENCH_DEVICE float& operator[](int i) { return values[i]; }
  CNNBENCH_DEVICE float operator[](int i) const { return values[i]; }
};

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

template <class T, int kWidth>
CNNBENCH_DEVICE Floats<kWidth> widen(const Pack<T, kWidth>& pack) {
  Floats<kWidth> floats;
  CNNBENCH_UNROLL
  for (int i = 0; i < kWidth; ++i) {
    floats[i] = static_cast<float>(pack.values[i]);
  }
  return floats;
}

template <class T, int kWidth>
CNNBENCH_DEVICE Pack<T, kWidth> narrow(const Floats<kWidth>& floats) {
  Pack<T, kWidth> pack;
  CNNBENCH_UNROLL
  for (int i = 0; i < kWidth; ++i) {
    pack.values[i] = static_cast<T>(floats[i]);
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
