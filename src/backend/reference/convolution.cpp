#include <omp.h>

#include <algorithm>
#include <numeric>

#include "backend/reference/evaluator.h"

namespace cnnbench::reference {
namespace {

// An element's place in a tensor.
Dims position(int64_t element, const Dims& dims) {
  const int64_t row = element / dims.c;
  return {row / dims.pixels(), row / dims.w % dims.h, row % dims.w, element % dims.c};
}

// Which elements of x, w and y meet in one multiplication.
struct Geometry {
  const step::Convolution& step;
  Dims x, w, y;

  int64_t filters_a_group() const { return w.n / step.groups; }

  // The row of x under tap (r, s) of an output, or -1 in the padding.
  int64_t x_row(const Dims& output, int64_t r, int64_t s) const {
    const int64_t h = output.h * step.stride.height - step.padding.top + r;
    const int64_t v = output.w * step.stride.width - step.padding.left + s;
    return h < 0 || h >= x.h || v < 0 || v >= x.w ? -1 : (output.n * x.h + h) * x.w + v;
  }

  // Calls body(x start, w start) for each run of w.c channels that an element of y sums over.
  template <class Body>
  void for_each_tap(int64_t y_element, const Body& body) const {
    const Dims at = position(y_element, y);
    const int64_t first_channel = at.c / filters_a_group() * w.c;
    for (int64_t r = 0; r < w.h; ++r) {
      for (int64_t s = 0; s < w.w; ++s) {
        if (const int64_t row = x_row(at, r, s); row >= 0) {
          body(row * x.c + first_channel, ((at.c * w.h + r) * w.w + s) * w.c);
        }
      }
    }
  }
};

template <class T>
double output_at(const Geometry& g, const T* x, const T* w, int64_t element) {
  double sum = 0;
  g.for_each_tap(element, [&](int64_t xi, int64_t wi) {
    sum += std::transform_reduce(x + xi, x + xi + g.w.c, w + wi, 0.0, std::plus(),
                                 std::multiplies<double>());
  });
  return sum;
}

// Along one axis, the output whose `tap` lies on this place of the padded input, or -1.
int64_t output_over(int64_t place, int64_t tap, int stride, int64_t outputs) {
  const int64_t start = place - tap;
  return start >= 0 && start % stride == 0 && start / stride < outputs ? start / stride : -1;
}

double data_gradient_at(const Geometry& g, const float* w, const float* dy, int64_t element) {
  const Dims at = position(element, g.x);
  const int64_t first_filter = at.c / g.w.c * g.filters_a_group();
  double sum = 0;
  for (int64_t tap = 0; tap < g.w.pixels(); ++tap) {
    const int64_t h =
        output_over(at.h + g.step.padding.top, tap / g.w.w, g.step.stride.height, g.y.h);
    const int64_t v =
        output_over(at.w + g.step.padding.left, tap % g.w.w, g.step.stride.width, g.y.w);
    if (h < 0 || v < 0) {
      continue;
    }
    const float* row = dy + ((at.n * g.y.h + h) * g.y.w + v) * g.y.c;
    for (int64_t k = first_filter; k < first_filter + g.filters_a_group(); ++k) {
      sum += double{row[k]} * w[(k * g.w.pixels() + tap) * g.w.c + at.c % g.w.c];
    }
  }
  return sum;
}

// Rows are the outer loop, so that x and dy stream through the cache once for all the elements.
Values sample_weight_gradient(const Geometry& g, const float* x, const float* dy,
                              std::span<const int64_t> elements) {
  struct Sample {
    size_t place;
    int64_t filter, channel;
  };
  std::vector<std::vector<Sample>> samples_of_tap(g.w.pixels());
  for (size_t i = 0; i < elements.size(); ++i) {
    const Dims at = position(elements[i], g.w);
    samples_of_tap[at.h * g.w.w + at.w].push_back(
        {i, at.n, at.n / g.filters_a_group() * g.w.c + at.c});
  }
  Values sums(elements.size());
  for (int64_t row = 0; row < g.y.rows(); ++row) {
    const Dims output = position(row * g.y.c, g.y);
    for (int64_t tap = 0; tap < g.w.pixels(); ++tap) {
      if (const int64_t x_row = g.x_row(output, tap / g.w.w, tap % g.w.w); x_row >= 0) {
        for (const auto& [place, filter, channel] : samples_of_tap[tap]) {
          sums[place] += double{dy[row * g.y.c + filter]} * x[x_row * g.x.c + channel];
        }
      }
    }
  }
  return sums;
}

Values sample_part(const Geometry& g, const std::function<const float*(TensorId)>& operand,
                   std::span<const int64_t> elements) {
  const step::Convolution& s = g.step;
  if (s.pass == Pass::kWeightGradient) {
    return sample_weight_gradient(g, operand(s.x), operand(s.y), elements);
  }
  Values values;
  for (const int64_t i : elements) {
    values.push_back(s.pass == Pass::kForward ? output_at(g, operand(s.x), operand(s.w), i)
                                              : data_gradient_at(g, operand(s.w), operand(s.y), i));
  }
  return values;
}

void add_scaled(double* sum, const double* values, double factor, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    sum[i] += factor * values[i];
  }
}

}  // namespace

void Evaluator::evaluate(const step::Convolution& s) {
  const Geometry g{s, plan_.dims(s.x), plan_.dims(s.w), plan_.dims(s.y)};
  fresh(s.result());
  double* x = values_[s.x].data();
  double* w = values_[s.w].data();
  double* y = values_[s.y].data();
  for (int64_t i = 0; i < g.y.size(); ++i) {
    if (s.pass == Pass::kForward) {
      y[i] = output_at(g, x, w, i);
    } else if (s.pass == Pass::kDataGradient) {
      g.for_each_tap(i, [&](int64_t xi, int64_t wi) { add_scaled(x + xi, w + wi, y[i], g.w.c); });
    } else {
      g.for_each_tap(i, [&](int64_t xi, int64_t wi) { add_scaled(w + wi, x + xi, y[i], g.w.c); });
    }
  }
}

Values sample(const Plan& plan, const step::Convolution& s,
              const std::function<const float*(TensorId)>& operand,
              std::span<const int64_t> elements) {
  const Geometry g{s, plan.dims(s.x), plan.dims(s.w), plan.dims(s.y)};
  Values values(elements.size());
  const size_t share = elements.size() / omp_get_max_threads() + 1;
#pragma omp parallel for
  for (size_t first = 0; first < elements.size(); first += share) {
    const auto part = elements.subspan(first, std::min(share, elements.size() - first));
    std::ranges::copy(sample_part(g, operand, part), &values[first]);
  }
  return values;
}

}  // namespace cnnbench::reference
