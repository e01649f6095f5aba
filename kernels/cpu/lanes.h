#pragma once

#include "kernels/cpu/prelude.h"

// These are the SIMD vector types and functions from which the CPU kernels are built.
namespace cnnbench::kernels::cpu {
namespace {

constexpr int kLanes = CNNBENCH_LANES;
constexpr int64_t kLineBytes = 64;

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Words = uint32_t __attribute__((vector_size(4 * kLanes)));
using HalfWords = uint16_t __attribute__((vector_size(2 * kLanes)));
using Bytes = uint8_t __attribute__((vector_size(kLanes)));

struct Bfloat16 {
  uint16_t bits;
};

inline Floats splat(float value) {
  return value - Floats{};
}

template <size_t... kLane>
CNNBENCH_PORTABLE Ints lane_numbers(std::index_sequence<kLane...>) {
  return Ints{kLane...};
}

CNNBENCH_PORTABLE Ints lane_numbers() {
  return lane_numbers(std::make_index_sequence<kLanes>());
}

template <class Vector>
Vector load_as(const void* address) {
  Vector vector;
  std::memcpy(&vector, address, sizeof vector);
  return vector;
}

inline Floats load(const float* address) {
  return load_as<Floats>(address);
}

inline Floats load(const Bfloat16* address) {
  return reinterpret_cast<Floats>(__builtin_convertvector(load_as<HalfWords>(address), Words)
                                  << 16);
}

inline void store(float* address, Floats values) {
  std::memcpy(address, &values, sizeof values);
}

// Rounds to nearest, ties to even. The NaNs that arithmetic produces stay NaN.
inline void store(Bfloat16* address, Floats values) {
#ifdef CNNBENCH_HAS_BF16
  const __m256bh rounded = _mm512_cvtneps_pbh(values);
#else
  const auto bits = reinterpret_cast<Words>(values);
  const auto rounded =
      __builtin_convertvector((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16, HalfWords);
#endif
  std::memcpy(address, &rounded, sizeof rounded);
}

// Each lane of `a` and `b` is one float, or two values in bf16. This adds their products.
template <class T>
CNNBENCH_PORTABLE Floats add_products(Floats sums, Floats a, Floats b) {
  if constexpr (std::is_same_v<T, float>) {
    sums += a * b;
  } else {
#ifdef CNNBENCH_HAS_BF16
    sums = _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
#else
    const auto high = [](Floats pair, int shift) {
      return reinterpret_cast<Floats>((reinterpret_cast<Words>(pair) << shift) & 0xFFFF0000U);
    };
    sums += high(a, 0) * high(b, 0) + high(a, 16) * high(b, 16);
#endif
  }
  return sums;
}

// Makes such pairs from two vectors.
CNNBENCH_PORTABLE Words interleaved(const Bfloat16* low, const Bfloat16* high) {
  return __builtin_convertvector(load_as<HalfWords>(low), Words) |
         __builtin_convertvector(load_as<HalfWords>(high), Words) << 16;
}

// Copies 32 bits to every lane, whatever they hold.
CNNBENCH_PORTABLE Floats splat_word(const void* address) {
  return splat(load_as<float>(address));
}

// One core reaches the memory's speed only with more loads in flight than the hardware starts by
// itself. So a loop that streams a tensor asks for the part that it will need soon.
constexpr int64_t kBytesAhead = 2048;

CNNBENCH_PORTABLE void prefetch_after(const void* address) {
  __builtin_prefetch(static_cast<const char*>(address) + kBytesAhead);
}

// GCC makes one instruction of a minimum or a maximum only if it cannot see that a side is
// constant.
CNNBENCH_PORTABLE Floats opaque_splat(float value) {
  asm("" : "+r"(value));
  return splat(value);
}

// Returns choose(a, b). SSE2 holds a vector in two registers, and GCC would compare the whole of it
// lane by lane.
CNNBENCH_PORTABLE Floats by_register(Floats a, Floats b, const auto& choose) {
#ifdef CNNBENCH_SPLITS_VECTORS
  __m128 results[2], others[2];
  std::memcpy(results, &a, sizeof a);
  std::memcpy(others, &b, sizeof b);
  results[0] = choose(results[0], others[0]);
  results[1] = choose(results[1], others[1]);
  return load_as<Floats>(results);
#else
  return choose(a, b);
#endif
}

// These two keep a NaN in `x`.
CNNBENCH_PORTABLE Floats at_least(Floats x, Floats low) {
  return by_register(low, x, [](auto a, auto b) CNNBENCH_INLINED { return a > b ? a : b; });
}

CNNBENCH_PORTABLE Floats at_most(Floats x, Floats high) {
  return by_register(high, x, [](auto a, auto b) CNNBENCH_INLINED { return a < b ? a : b; });
}

// Asks for so many bytes. The other parameters are those of __builtin_prefetch.
template <size_t kBytes, int kWrites = 0, int kLocality = 3>
CNNBENCH_PORTABLE void prefetch_run(const void* first) {
#pragma GCC unroll 32
  for (size_t i = 0; i < kBytes; i += kLineBytes) {
    __builtin_prefetch(static_cast<const char*>(first) + i, kWrites, kLocality);
  }
}

inline Floats load_or(const float* values, int64_t first, float fallback) {
  return values != nullptr ? load(values + first) : splat(fallback);
}

inline float sum_of(Floats values) {
  float sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    sum += values[lane];
  }
  return sum;
}

// Lane i of the result is lane lanes[i] of the values.
CNNBENCH_PORTABLE Floats permute(Floats values, Ints lanes) {
#ifdef __clang__
  Floats result{};
  for (int lane = 0; lane < kLanes; ++lane) {
    result[lane] = values[lanes[lane]];
  }
  return result;
#else
  return __builtin_shuffle(values, lanes);
#endif
}

CNNBENCH_PORTABLE Floats sum_in_every_lane(Floats values) {
#pragma GCC unroll 4
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    values += permute(values, lane_numbers() ^ distance);
  }
  return values;
}

inline Floats inverse_root(Floats values) {
  for (int lane = 0; lane < kLanes; ++lane) {
    values[lane] = 1 / std::sqrt(values[lane]);
  }
  return values;
}

struct Fraction {
  Floats numerator, denominator;
};

// e^x = 2^k * e^r with |r| <= ln(2) / 2, where Pade's approximant of degree three is within 6e-9.
// A caller that divides anyway can do so with this fraction's terms.
CNNBENCH_PORTABLE Fraction exponential_fraction(Floats x) {
  // Adding this leaves k, with the bias of an exponent, in the lowest bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  x = at_most(at_least(x, opaque_splat(-87)), opaque_splat(88));
  const Floats shifted = x * 1.44269504F + kRounder;
  const Floats k = shifted - kRounder;
  const Floats r = x - k * 0.693359375F + k * 2.12194440e-4F;
  const Floats r2 = r * r;
  const Floats even = 1 + r2 * 0.1F;
  const Floats odd = 0.5F + r2 * (1.0F / 120);
  const auto power = reinterpret_cast<Floats>(reinterpret_cast<Words>(shifted) << 23);
  return {(even + r * odd) * power, even - r * odd};
}

CNNBENCH_PORTABLE Floats exponential(Floats x) {
  const Fraction fraction = exponential_fraction(x);
  return fraction.numerator / fraction.denominator;
}

inline int64_t divide_up(int64_t count, int64_t divisor) {
  return (count + divisor - 1) / divisor;
}

inline int64_t block_count(const Images& images) {
  return (images.channels + kLanes - 1) / kLanes;
}

// The first element of a pixel's vector in one block of one image.
inline int64_t vector_at(const Images& images, int64_t image, int64_t block, int64_t pixel) {
  return ((image * block_count(images) + block) * images.pixels() + pixel) * kLanes;
}

// True in the lanes of a block that are channels, and not padding.
inline Ints real_lanes(const Images& images, int64_t block) {
  return lane_numbers() < static_cast<int32_t>(images.channels - block * kLanes);
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
