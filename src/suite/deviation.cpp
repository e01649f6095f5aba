#include "suite/deviation.h"

#include <algorithm>
#include <cmath>

namespace cnnbench {
namespace {

// Returns how many elements there were.
template <class Body>
double for_each_element(size_t size, std::span<const int64_t> elements, const Body& body) {
  for (const int64_t i : elements) {
    body(i);
  }
  for (size_t i = 0; i < size && elements.empty(); ++i) {
    body(i);
  }
  return static_cast<double>(elements.empty() ? size : elements.size());
}

}  // namespace

double Deviation::share_of(const Deviation& limit) const {
  const double share = std::max(typical / limit.typical, worst / limit.worst);
  return std::isnan(typical + worst) ? INFINITY : share;
}

Deviation tolerance(Precision precision) {
  switch (precision) {
    case Precision::kTf32:
    case Precision::kFp16:
      return {2e-3, 2e-2};
    case Precision::kBf16:
      return {8e-3, 6e-2};
    case Precision::kFp32:
    case Precision::kFp64:
      break;
  }
  return {1e-4, 2e-3};
}

double root_mean_square(std::span<const double> values, std::span<const int64_t> elements) {
  double squares = 0;
  const double count = for_each_element(values.size(), elements,
                                        [&](size_t i) { squares += values[i] * values[i]; });
  return std::sqrt(squares / count);
}

Deviation measure(const Comparison& c) {
  const auto change = [&](size_t i) {
    return c.expected[i] - (c.before.empty() ? 0 : c.before[i]);
  };
  double squares = 0;
  const double count = for_each_element(c.expected.size(), c.elements,
                                        [&](size_t i) { squares += change(i) * change(i); });
  if (!std::isfinite(squares) ||
      !std::ranges::all_of(c.actual, [](float x) { return std::isfinite(x); })) {
    return {NAN, NAN};
  }
  const double scale = std::max({std::sqrt(squares / count), c.least_scale, 1e-300});
  // A small change to a large value is blurred by that value's last bits.
  const double last_bits = c.before.empty() ? 0 : 0x1p-22;
  Deviation deviation;
  for_each_element(c.expected.size(), c.elements, [&](size_t i) {
    const double slack = c.resolution + last_bits * std::abs(c.expected[i]);
    const double error = std::max(std::abs(c.actual[i] - c.expected[i]) - slack, 0.0);
    deviation.typical += (error / scale) * (error / scale);
    deviation.worst = std::max(deviation.worst, error / (scale + std::abs(change(i))));
  });
  deviation.typical = std::sqrt(deviation.typical / count);
  return deviation;
}

}  // namespace cnnbench
