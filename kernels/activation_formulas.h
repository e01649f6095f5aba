#pragma once

#include "kernels/activations.h"

namespace cnnbench::kernels {

// These are the rows of activations.h as functions. `Math::Value` is a number or a vector of
// numbers, and `Math` gives splat, exp and reciprocal for it, and may give a quicker sigmoid.
// Comparisons are written so that a NaN stays a NaN.
template <class Math>
struct Formulas {
  using V = typename Math::Value;

  static CNNBENCH_PORTABLE V real(double number) { return Math::splat(number); }
  static CNNBENCH_PORTABLE V at_least(V x, double low) { return x < real(low) ? real(low) : x; }

  static CNNBENCH_PORTABLE V clamp(V x, double low, double high) {
    x = at_least(x, low);
    return x > real(high) ? real(high) : x;
  }

  // Returns `value` where x lies strictly between the bounds, and zero elsewhere.
  static CNNBENCH_PORTABLE V inside(V x, double low, double high, V value) {
    value = x > real(low) ? value : real(0);
    return x < real(high) ? value : real(0);
  }

  static CNNBENCH_PORTABLE V sigmoid(V x) {
    if constexpr (requires { Math::sigmoid(x); }) {
      return Math::sigmoid(x);
    } else {
      return Math::reciprocal(1 + Math::exp(-x));
    }
  }

  // Near zero the subtraction would cancel, so Taylor's series takes over there.
  static CNNBENCH_PORTABLE V tanh(V x) {
    const V square = x * x;
    const V series = x * (1 + square * (square * real(2.0 / 15) - real(1.0 / 3)));
    return square < real(Math::kIsExact ? 1e-5 : 1e-2) ? series : 2 * sigmoid(2 * x) - 1;
  }

  // The slope of x * sigmoid(u), where `scaled_slope` is x times the slope of u.
  static CNNBENCH_PORTABLE V swish_slope(V u, V scaled_slope) {
    const V gate = sigmoid(u);
    return gate + scaled_slope * gate * (1 - gate);
  }

  static CNNBENCH_PORTABLE V gelu_cubic(V x, int cubic_weight) {
    return real(1.5957691216057308) * x * (1 + real(0.044715 * cubic_weight) * x * x);
  }

  static CNNBENCH_PORTABLE V normal_density(V x) {
    return real(0.3989422804014327) * Math::exp(real(-0.5) * x * x);
  }

  // Formula 26.2.17 of Abramowitz and Stegun is within 7.5e-8, which is as close as fp32 gets.
  static CNNBENCH_PORTABLE V normal_cdf(V x) {
    if constexpr (Math::kIsExact) {
      return Math::normal_cdf(x);
    } else {
      const V t = Math::reciprocal(1 + real(0.2316419) * (x < 0 ? -x : x));
      V series = real(1.330274429) * t + real(-1.821255978);
      series = (series * t + real(1.781477937)) * t + real(-0.356563782);
      const V tail = (series * t + real(0.319381530)) * t * normal_density(x);
      return x < 0 ? tail : 1 - tail;
    }
  }

  // Calls body(f), where f(x) is the activation's value. The choice is made once, so the body may
  // hold a loop. It does nothing for the identity.
  template <class Body>
  static CNNBENCH_PORTABLE void with_value(Activation kind, V alpha, const Body& body) {
    switch (kind) {
#define CNNBENCH_CASE(enumerator, name, default_alpha, value, source, slope) \
  case Activation::enumerator:                                               \
    return body([&](V x) CNNBENCH_INLINED { return (value); });
      CNNBENCH_ACTIVATIONS(CNNBENCH_CASE)
#undef CNNBENCH_CASE
      case Activation::kIdentity:
        break;
    }
  }

  // The same for the slope. Its argument is the input if slope_needs_input, and else the output.
  template <class Body>
  static CNNBENCH_PORTABLE void with_slope(Activation kind, V alpha, const Body& body) {
    switch (kind) {
#define CNNBENCH_CASE(enumerator, name, default_alpha, value, source, slope) \
  case Activation::enumerator:                                               \
    return body([&](V source) CNNBENCH_INLINED { return (slope); });
      CNNBENCH_ACTIVATIONS(CNNBENCH_CASE)
#undef CNNBENCH_CASE
      case Activation::kIdentity:
        break;
    }
  }

  static CNNBENCH_PORTABLE V value(Activation kind, V alpha, V x) {
    with_value(kind, alpha, [&](const auto& f) CNNBENCH_INLINED { x = f(x); });
    return x;
  }

  static CNNBENCH_PORTABLE V slope(Activation kind, V alpha, V source) {
    V result = real(1);
    with_slope(kind, alpha, [&](const auto& f) CNNBENCH_INLINED { result = f(source); });
    return result;
  }
};

}  // namespace cnnbench::kernels
