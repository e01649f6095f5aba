#pragma once

#include "kernels/activation_formulas.h"
#include "kernels/cpu/lanes.h"

namespace cnnbench::kernels::cpu {
namespace {

struct VectorMath {
  using Value = Floats;
  static constexpr bool kIsExact = false;

  static CNNBENCH_PORTABLE Floats splat(double number) {
    return cpu::splat(static_cast<float>(number));
  }
  static CNNBENCH_PORTABLE Floats exp(Floats x) { return exponential(x); }
  static CNNBENCH_PORTABLE Floats reciprocal(Floats x) { return 1 / x; }
  static CNNBENCH_PORTABLE Floats sigmoid(Floats x) {
    const Fraction fraction = exponential_fraction(-x);
    return fraction.denominator / (fraction.denominator + fraction.numerator);
  }
};

// Calls body(f), where f(x) is the activation's value. So a loop in the body has no branch on it.
template <class Body>
void with_activation(Function function, const Body& body) {
  if (function.kind == Activation::kIdentity) {
    body([](Floats x) { return x; });
  }
  Formulas<VectorMath>::with_value(function.kind, splat(function.alpha), body);
}

// The lanes that are not `real` stay zero.
CNNBENCH_PORTABLE Floats activate(Function function, Floats x, Ints real) {
  return real ? Formulas<VectorMath>::value(function.kind, splat(function.alpha), x) : Floats{};
}

CNNBENCH_PORTABLE Floats rectify(Activation rectifier, Floats x) {
  return Formulas<VectorMath>::clamp(x, 0, rectifier == Activation::kRelu6 ? 6 : INFINITY);
}

// Multiplies g by the slope at `source`. A rectifier selects instead, and so stops a NaN.
CNNBENCH_PORTABLE Floats take_slope(Function function, Floats source, Floats g) {
  if (is_rectifier(function.kind)) {
    const double ceiling = function.kind == Activation::kRelu6 ? 6 : INFINITY;
    return Formulas<VectorMath>::inside(source, 0, ceiling, g);
  }
  return g * Formulas<VectorMath>::slope(function.kind, splat(function.alpha), source);
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
