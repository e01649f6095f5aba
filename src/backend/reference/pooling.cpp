#include <algorithm>

#include "backend/reference/evaluator.h"

namespace cnnbench::reference {
namespace {

// Calls body(output, inputs) with the elements of x that each output is the mean of. For a max
// pool, that is only the first maximum.
template <class Body>
void for_each_output(const op::PoolWindow& window, const Dims& in, const Dims& out, const Values& x,
                     const Body& body) {
  std::vector<int64_t> taps;
  for (int64_t i = 0; i < out.size(); ++i) {
    const int64_t row = i / out.c;
    const int64_t n = row / out.pixels();
    const int64_t top = row / out.w % out.h * window.stride.height - window.padding.top;
    const int64_t left = row % out.w * window.stride.width - window.padding.left;
    taps.clear();
    for (int64_t h = top; h < top + window.kernel.height; ++h) {
      for (int64_t w = left; w < left + window.kernel.width; ++w) {
        if (h >= 0 && h < in.h && w >= 0 && w < in.w) {
          taps.push_back(((n * in.h + h) * in.w + w) * in.c + i % out.c);
        }
      }
    }
    if (window.pooling == Pooling::kMax) {
      taps = {*std::max_element(taps.begin(), taps.end(),
                                [&](int64_t a, int64_t b) { return x[a] < x[b]; })};
    }
    body(i, taps);
  }
}

}  // namespace

void Evaluator::evaluate(const op::Pool& s) {
  const Values& x = values_[s.x];
  Values& y = fresh(s.y);
  for_each_output(s.window, plan_.dims(s.x), plan_.dims(s.y), x, [&](int64_t i, const auto& taps) {
    for (const int64_t tap : taps) {
      y[i] += x[tap] / taps.size();
    }
  });
}

void Evaluator::evaluate(const op::PoolGradient& s) {
  Values& dx = fresh(s.dx);
  for_each_output(s.window, plan_.dims(s.dx), plan_.dims(s.dy), values_[s.x],
                  [&](int64_t i, const auto& taps) {
                    for (const int64_t tap : taps) {
                      dx[tap] += values_[s.dy][i] / taps.size();
                    }
                  });
}

}  // namespace cnnbench::reference
