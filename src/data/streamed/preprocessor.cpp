#include "data/streamed/preprocessor.h"

#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

namespace cnnbench {
namespace {

// A byte times a weight of seven bits fits the signed 16 bits that SSE2 multiplies.
constexpr int kWeightBits = 7;
constexpr int kWholeWeight = 1 << kWeightBits;

struct Tap {
  int first;
  int weight;  // of the value after the first
};

Tap tap_at(float position) {
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): a position is never negative.
  const auto fixed = static_cast<int>(position * kWholeWeight + 0.5F);
  return {fixed >> kWeightBits, fixed & (kWholeWeight - 1)};
}

using ColourMatrix = std::array<std::array<float, 3>, 3>;

ColourMatrix product_of(const ColourMatrix& a, const ColourMatrix& b) {
  ColourMatrix product{};
  for (int i = 0; i < 9; ++i) {
    for (int k = 0; k < 3; ++k) {
      product[i / 3][i % 3] += a[i / 3][k] * b[k][i % 3];
    }
  }
  return product;
}

// In NTSC's YIQ, saturation scales the last two coordinates, and hue turns them.
ColourMatrix hue_and_saturation(float angle, float saturation) {
  constexpr ColourMatrix kToYiq = {
      {{0.299F, 0.587F, 0.114F}, {0.596F, -0.274F, -0.322F}, {0.211F, -0.523F, 0.312F}}};
  constexpr ColourMatrix kFromYiq = {
      {{1, 0.95617F, 0.62143F}, {1, -0.27269F, -0.64681F}, {1, -1.10374F, 1.70062F}}};
  const float along = saturation * std::cos(angle);
  const float across = saturation * std::sin(angle);
  return product_of(kFromYiq,
                    product_of({{{1, 0, 0}, {0, along, -across}, {0, across, along}}}, kToYiq));
}

}  // namespace

void Preprocessor::run(const Sample& sample, uint64_t key, uint8_t* image) {
  Draws draws(key);
  if (settings_.takes_plain_pixels) {
    const auto* pixels = reinterpret_cast<const uint8_t*>(sample.image().data());
    if (settings_.distorts) {
      shift_and_flip(pixels, draws, image);
    } else {
      std::copy_n(pixels, sample.image_bytes, image);
    }
    return;
  }
  const PixelWindow whole = decoder_.open(sample.image());
  const Crop crop = settings_.trains ? training_crop(whole, sample.boxes, settings_.height,
                                                     settings_.width, draws)
                                     : evaluation_crop(whole, settings_.height, settings_.width);
  resize(crop, decoder_.decode(crop.window));
  if (settings_.distorts) {
    distort_colours(draws);
  }
  store(image);
}

// This is CIFAR-10's distortion: a random crop after a black border of four pixels.
void Preprocessor::shift_and_flip(const uint8_t* source, Draws& draws, uint8_t* image) const {
  constexpr int kBorder = 4;
  const int64_t height = settings_.height;
  const int64_t width = settings_.width;
  const int64_t channels = settings_.channels;
  const int down = draws.below(2 * kBorder + 1) - kBorder;
  const int right = draws.below(2 * kBorder + 1) - kBorder;
  const bool flips = draws.below(2) == 1;
  for (int64_t y = down; y < height + down; ++y) {
    for (int64_t column = 0; column < width; ++column) {
      const int64_t x = (flips ? width - 1 - column : column) + right;
      const bool is_inside = y >= 0 && y < height && x >= 0 && x < width;
      for (int64_t c = 0; c < channels; ++c) {
        *image++ = is_inside ? source[(y * width + x) * channels + c] : 0;
      }
    }
  }
}

void Preprocessor::resize(const Crop& crop, PixelView source) {
  const size_t values = size_t{kPixelBytes} * crop.window.width;
  // The last column's neighbour is loaded too, with a weight of zero.
  blended_.resize(values + kPixelBytes);
  resized_.resize(size_t{kPixelBytes} * crop.rows.size() * crop.columns.size());
  struct Column {
    int offset;
    int weights;  // two of 16 bits
  };
  std::vector<Column> columns(crop.columns.size());
  std::ranges::transform(crop.columns, columns.begin(), [](float position) {
    const auto [first, weight] = tap_at(position);
    return Column{first * kPixelBytes, weight << 16 | (kWholeWeight - weight)};
  });
  const __m128i half = _mm_set1_epi32(1 << (2 * kWeightBits - 1));
  int16_t* const blended = blended_.data();
  uint8_t* out = resized_.data();
  for (const float position : crop.rows) {
    const Tap row = tap_at(position);
    const uint8_t* upper = source.first + row.first * source.row_bytes;
    const uint8_t* lower = row.weight > 0 ? upper + source.row_bytes : upper;
    for (size_t i = 0; i < values; ++i) {
      blended[i] =
          static_cast<int16_t>(upper[i] * (kWholeWeight - row.weight) + lower[i] * row.weight);
    }
    for (const Column column : columns) {
      const __m128i two =
          _mm_loadu_si128(reinterpret_cast<const __m128i*>(blended + column.offset));
      const __m128i pairs = _mm_unpacklo_epi16(two, _mm_srli_si128(two, 8));
      const __m128i sums =
          _mm_add_epi32(_mm_madd_epi16(pairs, _mm_set1_epi32(column.weights)), half);
      const __m128i words = _mm_packs_epi32(_mm_srli_epi32(sums, 2 * kWeightBits), half);
      const int pixel = _mm_cvtsi128_si32(_mm_packus_epi16(words, words));
      std::memcpy(out, &pixel, kPixelBytes);
      out += kPixelBytes;
    }
  }
}

// Brightness, contrast, saturation and hue are all affine, so one matrix applies them.
void Preprocessor::distort_colours(Draws& draws) {
  const float brightness = draws.between(-32, 32);
  const float contrast = draws.between(0.5F, 1.5F);
  const float angle = draws.between(-0.2F, 0.2F) * std::numbers::pi_v<float>;
  const ColourMatrix matrix = hue_and_saturation(angle, draws.between(0.5F, 1.5F));
  std::array<uint64_t, kPixelBytes> sums{};
  for (size_t at = 0; at < resized_.size(); at += kPixelBytes) {
    for (int c = 0; c < kPixelBytes; ++c) {
      sums[c] += resized_[at + c];
    }
  }
  __m128 offset = _mm_setzero_ps();
  __m128 gains[3];  // NOLINT(modernize-avoid-c-arrays): a template would drop the type's attributes
  for (int c = 0; c < 3; ++c) {
    const float mean =
        static_cast<float>(sums[c] * kPixelBytes) / static_cast<float>(resized_.size());
    const __m128 column = _mm_setr_ps(matrix[0][c], matrix[1][c], matrix[2][c], 0);
    offset += column * ((1 - contrast) * mean + brightness);
    gains[c] = column * contrast;
  }
  for (uint8_t *pixel = resized_.data(), *end = pixel + resized_.size(); pixel != end;
       pixel += kPixelBytes) {
    const __m128i whole = _mm_cvtps_epi32(offset + gains[0] * static_cast<float>(pixel[0]) +
                                          gains[1] * static_cast<float>(pixel[1]) +
                                          gains[2] * static_cast<float>(pixel[2]));
    const __m128i words = _mm_packs_epi32(whole, whole);
    const int clipped = _mm_cvtsi128_si32(_mm_packus_epi16(words, words));
    std::memcpy(pixel, &clipped, kPixelBytes);
  }
}

void Preprocessor::store(uint8_t* image) const {
  const uint8_t* pixel = resized_.data();
  const uint8_t* const end = pixel + resized_.size();
  if (settings_.channels == 1) {
    for (; pixel != end; pixel += kPixelBytes) {
      *image++ = (77 * pixel[0] + 150 * pixel[1] + 29 * pixel[2] + 128) >> 8;
    }
    return;
  }
  // The next pixel overwrites the unused byte.
  for (; pixel != end - kPixelBytes; pixel += kPixelBytes, image += 3) {
    std::memcpy(image, pixel, kPixelBytes);
  }
  std::memcpy(image, pixel, 3);
}

}  // namespace cnnbench
