#pragma once

#include "kernels/cpu/activation.h"

// Our convolutions share this ending, which turns their sums into the values of y.
namespace cnnbench::kernels::cpu {
namespace {

// Finishes the sums of one block of filters. A rectifier is applied in the registers. Any other
// activation takes a second pass over a run of values, while that is still in the L1 cache.
template <class T>
class Finisher {
 public:
  Finisher(const Epilogue& epilogue, const Images& out, void* y, int64_t block)
      : bias_(load_or(epilogue.bias, block * kLanes, 0)),
        least_(splat(is_rectifier(epilogue.function.kind) ? 0 : -INFINITY)),
        most_(splat(epilogue.function.kind == Activation::kRelu6 ? 6 : INFINITY)),
        real_(real_lanes(out, block)),
        residual_(static_cast<const T*>(epilogue.residual)),
        y_(static_cast<T*>(y)),
        function_(epilogue.function) {}

  CNNBENCH_PORTABLE void prefetch(int64_t element) const {
    __builtin_prefetch(y_ + element, 1);
    if (residual_ != nullptr) {
      __builtin_prefetch(residual_ + element);
    }
  }

  CNNBENCH_PORTABLE void put(int64_t element, Floats sum) const {
    sum += bias_;
    if (residual_ != nullptr) {
      sum += load(residual_ + element);
    }
    sum = least_ > sum ? least_ : sum;
    store(y_ + element, most_ < sum ? most_ : sum);
  }

  // Call this once `put` has written so many pixels from `first` on.
  CNNBENCH_PORTABLE void end_run(int64_t first, int64_t pixels) const {
    if (function_.kind != Activation::kIdentity && !is_rectifier(function_.kind)) {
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
