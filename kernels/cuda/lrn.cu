#include "kernels/cuda/positions.cuh"

namespace cnnbench::kernels::cuda {
namespace {

enum class Stage { kForward, kPulls, kBackward };

// The sum of term(index) over the channels within the radius of a position.
template <class Term>
CNNBENCH_DEVICE float window_sum(const Lrn& a, Position at, const Term& term) {
  const int last = min(at.c + a.rule.radius, a.images.channels - 1);
  float sum = 0;
  for (at.c = max(at.c - a.rule.radius, 0); at.c <= last; ++at.c) {
    sum += term(pack_at<1>(a.images, at));
  }
  return sum;
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    lrn_kernel(Pdl pdl, Lrn a, Stage stage, Positions positions) {
  pdl.wait_for_previous_kernel();
  const unsigned index = thread_number();
  if (index >= positions.count()) {
    return;
  }
  const Position at = positions[index];
  const float squares =
      window_sum(a, at, [&](unsigned i) { return load_float<T>(a.x, i) * load_float<T>(a.x, i); });
  const float base = a.rule.bias + a.rule.alpha * squares;
  const float factor = __expf(-a.rule.beta * __logf(base));
  const float x = load_float<T>(a.x, index);
  if (stage == Stage::kForward) {
    store_float<T>(a.result, index, x * factor);
    return;
  }
  const float direct = load_float<T>(a.dy, index) * factor;
  if (stage == Stage::kPulls) {
    a.pulls[index] = 2 * a.rule.alpha * a.rule.beta * direct * x / base;
  } else {
    const float pull = window_sum(a, at, [&](unsigned i) { return a.pulls[i]; });
    store_float<T>(a.result, index, direct - pull * x);
  }
}

cudaError_t launch_lrn(const Lrn& lrn, Stage stage, Queue queue) {
  const Positions positions(lrn.images, 1);
  return with_type(lrn.images.element, [&](auto type) {
    return launch_over(positions.count(), lrn_kernel<decltype(type)>, queue, lrn, stage, positions);
  });
}

}  // namespace

cudaError_t lrn_forward(const Lrn& lrn, Queue queue) {
  return launch_lrn(lrn, Stage::kForward, queue);
}

cudaError_t lrn_pulls(const Lrn& lrn, Queue queue) {
  return launch_lrn(lrn, Stage::kPulls, queue);
}

cudaError_t lrn_backward(const Lrn& lrn, Queue queue) {
  return launch_lrn(lrn, Stage::kBackward, queue);
}

}  // namespace cnnbench::kernels::cuda
