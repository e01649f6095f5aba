#include "kernels/cuda/pool.cuh"

namespace cnnbench::kernels::cuda {
namespace {

// In NCHW one side of a pool may have padded channels that the other lacks.
template <class P>
__global__ void __launch_bounds__(kThreads, 4) pool_kernel(Pdl pdl, Pool a, Positions outputs) {
  pdl.wait_for_previous_kernel();
  const unsigned index = thread_number();
  if (index >= outputs.count()) {
    return;
  }
  Floats<P::kWidth> y{};
  const Position at = outputs[index];
  if (at.c < a.in.padded_channels) {
    y = a.window.is_max ? max_of<P>(a, at, index, [](int) { return 1.0F; }) : mean_of<P>(a, at);
  }
  P::write(a.out, a.y, at, narrow<typename P::Type>(y));
}

template <class P>
__global__ void __launch_bounds__(kThreads, 4)
    pool_gradient_kernel(Pdl pdl, Pool a, Positions inputs) {
  pdl.wait_for_previous_kernel();
  const unsigned index = thread_number();
  if (index >= inputs.count()) {
    return;
  }
  const Position at = inputs[index];
  auto dx = a.addend ? widen(P::read(a.in, a.addend, at)) : Floats<P::kWidth>{};
  gather_gradients<P>(a, at, dx);
  P::write(a.in, a.x, at, narrow<typename P::Type>(dx));
}

}  // namespace

cudaError_t pool_forward(const Pool& pool, Queue queue) {
  return with_packing(pool.out.element, pool.out.channels_last, [&](auto packing) {
    const Positions outputs(pool.out, decltype(packing)::kWidth);
    return launch_over(outputs.count(), pool_kernel<decltype(packing)>, queue, pool, outputs);
  });
}

cudaError_t pool_backward(const Pool& pool, Queue queue) {
  return with_packing(pool.in.element, pool.in.channels_last, [&](auto packing) {
    const Positions inputs(pool.in, decltype(packing)::kWidth);
    return launch_over(inputs.count(), pool_gradient_kernel<decltype(packing)>, queue, pool,
                       inputs);
  });
}

}  // namespace cnnbench::kernels::cuda
