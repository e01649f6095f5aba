#include "backend/storage.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace cnnbench {
namespace {

template <class T>
struct Plain {
  using Bits = T;
  static T encode(float value) { return static_cast<T>(value); }
  static float decode(T bits) { return static_cast<float>(bits); }
};

// Drops the low `count` bits, rounding to the nearest and ties to even.
uint32_t drop_bits(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

struct Bfloat16 {
  using Bits = uint16_t;
  static Bits encode(float value) {
    return std::isnan(value) ? 0x7FC0 : drop_bits(std::bit_cast<uint32_t>(value), 16);
  }
  static float decode(Bits bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

struct Half {
  using Bits = uint16_t;
  static constexpr uint32_t kInfinity = 0x7C00;
  static constexpr uint32_t kExponentShift = (127 - 15) << 10;

  static Bits encode(float value) {
    const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
    const float size = std::fabs(value);
    if (std::isnan(value)) {
      return 0x7E00;
    }
    if (size < 0x1p-14F) {
      return sign | static_cast<uint32_t>(std::lrint(size * 0x1p24F));
    }
    return sign |
           std::min(drop_bits(std::bit_cast<uint32_t>(size), 13) - kExponentShift, kInfinity);
  }

  static float decode(Bits bits) {
    const uint32_t rest = bits & 0x7FFFU;
    float size = std::bit_cast<float>((rest + kExponentShift) << 13);
    if (rest >= kInfinity) {
      size = rest == kInfinity ? INFINITY : NAN;
    } else if (rest < 0x400) {
      size = static_cast<float>(rest) * 0x1p-24F;
    }
    return (bits & 0x8000) != 0 ? -size : size;
  }
};

template <class Body>
auto with_codec(DataType type, const Body& body) {
  switch (type) {
    case DataType::kHalf:
      return body(Half{});
    case DataType::kBfloat16:
      return body(Bfloat16{});
    case DataType::kInt32:
      return body(Plain<int32_t>{});
    case DataType::kFloat:
      break;
  }
  return body(Plain<float>{});
}

// Calls body(logical index, stored index) for every value.
template <class Body>
void for_each_value(const Storage& s, const Body& body) {
  const int64_t pixels = s.dims.pixels();
  for (int64_t n = 0; n < s.dims.n; ++n) {
    const int64_t image = n / s.n_block * s.n_block * s.image_size() + n % s.n_block;
    for (int64_t first = 0; first < s.dims.c; first += s.c_block) {
      const int64_t count = std::min(s.c_block, s.dims.c - first);
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        const int64_t logical = (n * pixels + pixel) * s.dims.c + first;
        const int64_t stored = image + (first * pixels + pixel * s.c_block) * s.n_block;
        for (int64_t c = 0; c < count; ++c) {
          body(logical + c, stored + c * s.n_block);
        }
      }
    }
  }
}

}  // namespace

DataType stored_type(Precision precision) {
  if (precision == Precision::kFp16) {
    return DataType::kHalf;
  }
  return precision == Precision::kBf16 ? DataType::kBfloat16 : DataType::kFloat;
}

void pack(const Storage& storage, std::span<const float> values, std::byte* memory) {
  if (storage.padded != storage.dims) {
    std::memset(memory, 0, storage.bytes());
  }
  with_codec(storage.type, [&]<class Codec>(Codec) {
    auto* stored = reinterpret_cast<typename Codec::Bits*>(memory);
    for_each_value(storage,
                   [&](int64_t from, int64_t to) { stored[to] = Codec::encode(values[from]); });
  });
}

std::vector<float> unpack(const Storage& storage, const std::byte* memory) {
  std::vector<float> values(storage.dims.size());
  with_codec(storage.type, [&]<class Codec>(Codec) {
    const auto* stored = reinterpret_cast<const typename Codec::Bits*>(memory);
    for_each_value(storage,
                   [&](int64_t to, int64_t from) { values[to] = Codec::decode(stored[from]); });
  });
  return values;
}

float round_to(DataType type, float value) {
  return with_codec(type, [&]<class Codec>(Codec) { return Codec::decode(Codec::encode(value)); });
}

}  // namespace cnnbench
