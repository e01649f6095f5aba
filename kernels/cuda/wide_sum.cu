#include "kernels/cuda/pack.cuh"

namespace cnnbench::kernels::cuda {
namespace {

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

cudaError_t wide_sum(const WideSum& sum, Queue queue) {
  constexpr int kWidth = kPackWidth<float>;
  return with_type(sum.element, [&](auto type) {
    return launch_over(sum.count / kWidth, wide_sum_kernel<decltype(type), kWidth>, queue, sum);
  });
}

}  // namespace cnnbench::kernels::cuda
