#include "check/deviation.h"

#include <algorithm>
#include <cmath>

namespace cnnbench {
namespace {

template <class Value>
double sum_of_squares(size_t count, const Value& value) {
  double squares = 0;
#pragma omp simd reduction(+ : squares)
  for (size_t i = 0; i < count; ++i) {
    squares += double{value(i)} * value(i);
  }
  return squares;
}

template <class T>
double size_of_values(std::span<const T> values) {
  return std::sqrt(sum_of_squares(values.size(), [&](size_t i) { return values[i]; }) /
                   values.size());
}

double change_at(const Comparison& part, size_t i) {
  return part.before.empty() ? part.expected[i] : part.expected[i] - part.before[i];
}

}  // namespace

void DeviationMeter::weigh(const Comparison& part) {
  count_ += static_cast<double>(part.expected.size());
  squared_values_ +=
      sum_of_squares(part.expected.size(), [&](size_t i) { return change_at(part, i); });
}

void DeviationMeter::compare(const Comparison& part) {
  // Devices flush values below the smallest normal float to zero, also within a sum. Below this
  // scale, that is more than a float's last bit.
  constexpr double kSmallestScale = 0x1p-103;
  const double scale = std::max({std::sqrt(squared_values_ / count_), min_scale_, kSmallestScale});
  // A small change to a large value is blurred by that value's last bits.
  const double last_bits = part.before.empty() ? 0 : 0x1p-22;
  double squares = 0;
  double worst = worst_;
#pragma omp simd reduction(+ : squares) reduction(max : worst)
  for (size_t i = 0; i < part.expected.size(); ++i) {
    const double slack = part.resolution + last_bits * std::abs(part.expected[i]);
    const double excess = std::abs(part.actual[i] - part.expected[i]) - slack;
    const double error = excess < 0 ? 0 : excess;  // a NaN stays NaN
    const double share = error / (scale + std::abs(change_at(part, i)));
    squares += error * error;
    worst = share > worst ? share : worst;
  }
  squared_errors_ += squares / (scale * scale);
  worst_ = worst;
}

Deviation DeviationMeter::deviation() const {
  return std::isfinite(squared_values_ + squared_errors_)
             ? Deviation{std::sqrt(squared_errors_ / count_), worst_}
             : Deviation{NAN, NAN};
}

Deviation measure(const Comparison& whole, double min_scale) {
  DeviationMeter meter(min_scale);
  meter.weigh(whole);
  meter.compare(whole);
  return meter.deviation();
}

double root_mean_square(std::span<const double> values) {
  return size_of_values(values);
}

double root_mean_square(std::span<const float> values) {
  return size_of_values(values);
}

}  // namespace cnnbench
