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

double output_at(const Geometry& g, const double* x, const double* w, int64_t element) {
  double sum = 0;
  g.for_each_tap(element, [&](int64_t xi, int64_t wi) {
    sum += std::transform_reduce(x + xi, x + xi + g.w.c, w + wi, 0.0);
  });
  return sum;
}

double data_gradient_at(const Geometry& g, const double* w, const double* dy, int64_t element) {
  const Dims at = position(element, g.x);
  const int64_t first_filter = at.c / g.w.c * g.filters_a_group();
  double sum = 0;
  for (int64_t row = at.n * g.y.pixels(); row < (at.n + 1) * g.y.pixels(); ++row) {
    const int64_t r = at.h + g.step.padding.top - row / g.y.w % g.y.h * g.step.stride.height;
    const int64_t s = at.w + g.step.padding.left - row % g.y.w * g.step.stride.width;
    if (r < 0 || r >= g.w.h || s < 0 || s >= g.w.w) {
      continue;
    }
    for (int64_t k = first_filter; k < first_filter + g.filters_a_group(); ++k) {
      sum += dy[row * g.y.c + k] * w[((k * g.w.h + r) * g.w.w + s) * g.w.c + at.c % g.w.c];
    }
  }
  return sum;
}

// Rows are the outer loop, so that x and dy stream through the cache once for all the elements.
void sample_weight_gradient(const Geometry& g, const double* x, const double* dy, double* dw,
                            std::span<const int64_t> elements) {
  struct Sample {
    int64_t filter, tap, channel;
    double sum;
  };
  std::vector<Sample> samples;
  for (const int64_t element : elements) {
    const Dims at = position(element, g.w);
    samples.push_back({at.n, at.h * g.w.w + at.w, at.n / g.filters_a_group() * g.w.c + at.c, 0});
  }
  std::vector<int64_t> x_rows(g.w.pixels());
  for (int64_t row = 0; row < g.y.rows(); ++row) {
    const Dims output = position(row * g.y.c, g.y);
    for (int64_t tap = 0; tap < g.w.pixels(); ++tap) {
      x_rows[tap] = g.x_row(output, tap / g.w.w, tap % g.w.w);
    }
    for (Sample& sample : samples) {
      if (const int64_t x_row = x_rows[sample.tap]; x_row >= 0) {
        sample.sum += dy[row * g.y.c + sample.filter] * x[x_row * g.x.c + sample.channel];
      }
    }
  }
  for (size_t i = 0; i < elements.size(); ++i) {
    dw[elements[i]] = samples[i].sum;
  }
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

void Evaluator::sample(const step::Convolution& convolution, std::span<const int64_t> elements) {
  const auto& [pass, x_id, w_id, y_id, stride, padding, groups] = convolution;
  const Geometry g{convolution, plan_.dims(x_id), plan_.dims(w_id), plan_.dims(y_id)};
  Values& result = fresh(convolution.result());
  const double* x = values_[x_id].data();
  const double* w = values_[w_id].data();
  const double* y = values_[y_id].data();
  if (pass == Pass::kWeightGradient) {
    sample_weight_gradient(g, x, y, result.data(), elements);
    return;
  }
  for (const int64_t i : elements) {
    result[i] = pass == Pass::kForward ? output_at(g, x, w, i) : data_gradient_at(g, w, y, i);
  }
}

}  // namespace cnnbench::reference
