#include "convolution.h"

#include <numeric>

namespace standin {
namespace {

double dot(const double* a, const double* b, std::int64_t count) {
  return std::transform_reduce(a, a + count, b, 0.0);
}

void add_scaled(double* sum, const double* addend, double scale, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    sum[i] += scale * addend[i];
  }
}

// Where one filter tap meets one pixel: a run of a group's channels in x and w, and one y.
struct Offsets {
  std::int64_t x;
  std::int64_t w;
  std::int64_t y;
};

template <typename Visit>
void visit_channels(const Convolution& conv, Offsets pixels, const Visit& visit) {
  const auto [outputs, group_inputs, rows, columns] = conv.w;
  const std::int64_t group_outputs = outputs / (conv.x[1] / group_inputs);
  std::int64_t k = 0;
  for (std::int64_t c = 0; c < conv.x[1]; c += group_inputs) {
    for (const std::int64_t end = k + group_outputs; k < end; ++k) {
      visit(Offsets{pixels.x * conv.x[1] + c, (k * rows * columns + pixels.w) * group_inputs,
                    pixels.y * outputs + k});
    }
  }
}

template <typename Visit>
void visit_products(const Convolution& conv, const Visit& visit) {
  const std::int64_t taps = conv.w[2] * conv.w[3];
  for (std::int64_t pixel = 0; pixel < conv.y[0] * conv.y[2] * conv.y[3]; ++pixel) {
    const std::int64_t n = pixel / (conv.y[2] * conv.y[3]);
    const std::int64_t top = pixel / conv.y[3] % conv.y[2] * conv.strides[0] - conv.pre_paddings[0];
    const std::int64_t left = pixel % conv.y[3] * conv.strides[1] - conv.pre_paddings[1];
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const std::int64_t h = top + tap / conv.w[3] * conv.dilations[0];
      const std::int64_t w = left + tap % conv.w[3] * conv.dilations[1];
      if (h >= 0 && h < conv.x[2] && w >= 0 && w < conv.x[3]) {
        const std::int64_t filter_tap = conv.flips_filter ? taps - 1 - tap : tap;
        visit_channels(conv, {(n * conv.x[2] + h) * conv.x[3] + w, filter_tap, pixel}, visit);
      }
    }
  }
}

}  // namespace

Values convolve(const Convolution& convolution, const Values& first, const Values& second) {
  const std::int64_t run = convolution.w[1];
  Values result;
  switch (convolution.pass) {
    case Pass::kForward:
      result.resize(element_count(convolution.y));
      visit_products(convolution,
                     [&](Offsets at) { result[at.y] += dot(&first[at.x], &second[at.w], run); });
      break;
    case Pass::kBackwardData:
      result.resize(element_count(convolution.x));
      visit_products(convolution, [&](Offsets at) {
        add_scaled(&result[at.x], &second[at.w], first[at.y], run);
      });
      break;
    case Pass::kBackwardFilter:
      result.resize(element_count(convolution.w));
      visit_products(convolution, [&](Offsets at) {
        add_scaled(&result[at.w], &first[at.x], second[at.y], run);
      });
      break;
  }
  return result;
}

Values multiply_rows(const Values& a, const Values& b, std::size_t depth, std::size_t begin,
                     std::size_t end) {
  Values product;
  product.reserve(a.size() / depth * (b.size() / depth));
  for (std::size_t j = begin; j < b.size(); j += depth) {
    for (std::size_t i = begin; i < a.size(); i += depth) {
      product.push_back(dot(&a[i], &b[j], static_cast<std::int64_t>(end - begin)));
    }
  }
  return product;
}

}  // namespace standin
