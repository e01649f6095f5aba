#include "kernels/cuda/block.cuh"
#include "kernels/cuda/pack.cuh"

namespace cnnbench::kernels::cuda {
namespace {

// Each block takes one image. The padding of both inputs is zero, so it adds nothing to the loss
// and gets a zero gradient.
template <class T>
__global__ void __launch_bounds__(kThreads)
    squared_error_kernel(Pdl pdl, SquaredError a, Reduction reduction) {
  pdl.wait_for_previous_kernel();
  const unsigned size = a.images.pixels() * a.images.padded_channels;
  const float share = 1 / (static_cast<float>(a.images.rows()) * a.images.channels);
  const float scale = 2 * share * a.control->loss_scale;
  float squares = 0;
  for (unsigned i = blockIdx.x * size + threadIdx.x; i < (blockIdx.x + 1) * size; i += kThreads) {
    const float error = load_float<T>(a.y, i) - load_float<T>(a.target, i);
    squares += error * error;
    store_float<T>(a.dy, i, scale * error);
  }
  squares = block_sum(squares);
  auto* of_images = static_cast<float*>(reduction.partials);
  if (threadIdx.x == 0) {
    of_images[blockIdx.x] = squares;
  }
  if (!is_last_block(reduction.tickets, gridDim.x)) {
    return;
  }
  float total = 0;
  for (unsigned image = threadIdx.x; image < gridDim.x; image += kThreads) {
    total += __ldcg(&of_images[image]);
  }
  total = block_sum(total);
  if (threadIdx.x == 0) {
    a.loss[0] = total * share;
  }
}

template <class T, int kWidth>
__global__ void __launch_bounds__(kThreads) wide_sum_kernel(Pdl pdl, WideSum a) {
  pdl.wait_for_previous_kernel();
  const unsigned index = thread_number();
  if (index >= a.count / kWidth) {
    return;
  }
  auto values = load_floats<T, kWidth>(a.a, index);
  const auto others = load_floats<T, kWidth>(a.b, index);
  CNNBENCH_UNROLL
  for (int i = 0; i < kWidth; ++i) {
    values[i] += others[i];
  }
  store(a.sum, index, narrow<float>(values));
}

}  // namespace

cudaError_t squared_error(const SquaredError& error, const Reduction& reduction, Queue queue) {
  return with_type(error.images.element, [&](auto type) {
    return launch(squared_error_kernel<decltype(type)>, {error.images.count, kThreads}, queue,
                  error, reduction);
  });
}

cudaError_t wide_sum(const WideSum& sum, Queue queue) {
  constexpr int kWidth = kPackWidth<float>;
  return with_type(sum.element, [&](auto type) {
    return launch_over(sum.count / kWidth, wide_sum_kernel<decltype(type), kWidth>, queue, sum);
  });
}

}  // namespace cnnbench::kernels::cuda
