#pragma once

#include "kernels/cpu/activation.h"

// Our convolutions share this ending, which turns their sums into the values of y.
namespace cnnbench::kernels::cpu {
namespace {

// Finishes the sums of one block of filters. A rectifier is applied in the registers. Any other
// activation takes a second pass over a run of values, while that is still in the cache.
template <class T>
class Finisher {
 public:
  Finisher(const Epilogue& epilogue, const Images& out, void* y, int64_t block)
      : bias_(load_or(epilogue.bias, block * kLanes, 0)),
        least_(opaque_splat(is_rectifier(epilogue.function.kind) ? 0 : -INFINITY)),
        most_(opaque_splat(epilogue.function.kind == Activation::kRelu6 ? 6 : INFINITY)),
        real_(real_lanes(out, block)),
        residual_(static_cast<const T*>(epilogue.residual)),
        y_(static_cast<T*>(y)),
        function_(epilogue.function) {}

  // Asks for the lines that a run of pixels will write and add.
  template <int kPixels>
  CNNBENCH_PORTABLE void prefetch(int64_t first) const {
    constexpr size_t kBytes = sizeof(T) * kLanes * kPixels;
    prefetch_run<kBytes, 1>(y_ + first);
    if (residual_ != nullptr) {
      prefetch_run<kBytes>(residual_ + first);
    }
  }

  // Writes a run of pixels. Each choice is made once for the whole run.
  template <int kPixels>
  CNNBENCH_PORTABLE void put_run(int64_t first, Floats (&sums)[kPixels]) const {
    const auto for_each = [&](const auto& body) CNNBENCH_INLINED {
#pragma GCC unroll 14
      for (int64_t i = 0; i < kPixels; ++i) {
        body(sums[i], first + i * kLanes);
      }
    };
    for_each([&](Floats& sum, int64_t) CNNBENCH_INLINED { sum += bias_; });
    if (residual_ != nullptr) {
      for_each([&](Floats& sum, int64_t at) CNNBENCH_INLINED { sum += load(residual_ + at); });
    }
    if (is_rectifier(function_.kind)) {
      for_each([&](Floats& sum, int64_t) CNNBENCH_INLINED { sum = at_least(sum, least_); });
    }
    if (function_.kind == Activation::kRelu6) {
      for_each([&](Floats& sum, int64_t) CNNBENCH_INLINED { sum = at_most(sum, most_); });
    }
    T* y = y_;
    for_each([&](Floats& sum, int64_t at) CNNBENCH_INLINED { store(y + at, sum); });
  }

  // Writes sums[i] to element_of(i), for each i in the span. The copy lets `sums` stay in
  // registers.
  template <int kPixels>
  CNNBENCH_PORTABLE void put_some(Floats (&sums)[kPixels], Span span,
                                  const auto& element_of) const {
    Floats copy[kPixels];
#pragma GCC unroll 14
    for (int i = 0; i < kPixels; ++i) {
      copy[i] = sums[i];
    }
#pragma GCC unroll 1
    for (int i = span.first; i < span.end; ++i) {
      put(element_of(i), copy[i]);
    }
  }

  CNNBENCH_PORTABLE void put(int64_t element, Floats sum) const {
    sum += bias_;
    if (residual_ != nullptr) {
      sum += load(residual_ + element);
    }
    store(y_ + element, at_most(at_least(sum, least_), most_));
  }

  bool has_second_pass() const {
    return function_.kind != Activation::kIdentity && !is_rectifier(function_.kind);
  }

  // Call this once so many pixels from `first` on have been written.
  CNNBENCH_PORTABLE void end_run(int64_t first, int64_t pixels) const {
    if (has_second_pass()) {
      activate_run(function_, real_, y_ + first, pixels);
    }
  }

 private:
  [[gnu::noinline]] static void activate_run(Function function, Ints real, T* y, int64_t pixels) {
    with_activation(function, [=](const auto& value_of) {
      const Ints keep = real;
      for (T *at = y, *end = y + pixels * kLanes; at < end; at += kLanes) {
        store(at, keep ? value_of(load(at)) : Floats{});
      }
    });
  }

  Floats bias_, least_, most_;
  Ints real_;
  const T* residual_;
  T* y_;
  Function function_;
};

}  // namespace
}  // namespace cnnbench::kernels::cpu
