#include "kernels/cuda/pack.cuh"

// These kernels make the data on which engines are timed, and help to compare their results.
namespace cnnbench::kernels::cuda {
namespace {

template <class T>
__global__ void __launch_bounds__(kThreads)
    fill_kernel(Pdl pdl, Array array, UniformValues values) {
  pdl.wait_for_previous_kernel();
  for (unsigned i = thread_number(); i < array.count; i += gridDim.x * kThreads) {
    store_float<T>(array.values, i, values[i]);
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    sample_kernel(Pdl pdl, Array array, uint32_t* indices, unsigned count) {
  pdl.wait_for_previous_kernel();
  if (const unsigned i = thread_number(); i < count) {
    indices[i] = same_bits<uint32_t>(load_float<T>(array.values, indices[i]));
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads) fingerprint_kernel(Pdl pdl, Array array, float* sums) {
  pdl.wait_for_previous_kernel();
  float sum = 0;
  for (unsigned i = thread_number(); i < array.count; i += gridDim.x * kThreads) {
    const float value = load_float<T>(array.values, i);
    sum += (scramble(i) & 1) != 0 ? value : -value;
  }
  sums[thread_number()] = sum;
}

}  // namespace

unsigned fingerprint_size(const Array& array) {
  constexpr unsigned kValuesPerThread = 256;
  return std::min(divide_up(array.count, kThreads * kValuesPerThread) * kThreads,
                  kMaxFingerprintValues);
}

cudaError_t fill_random(const Array& array, UniformValues values, Queue queue) {
  return with_type(array.element, [&](auto type) {
    return launch_over(fingerprint_size(array), fill_kernel<decltype(type)>, queue, array, values);
  });
}

cudaError_t sample_values(const Array& array, uint32_t* indices, unsigned count, Queue queue) {
  return with_type(array.element, [&](auto type) {
    return launch_over(count, sample_kernel<decltype(type)>, queue, array, indices, count);
  });
}

cudaError_t fingerprint(const Array& array, float* sums, Queue queue) {
  return with_type(array.element, [&](auto type) {
    return launch_over(fingerprint_size(array), fingerprint_kernel<decltype(type)>, queue, array,
                       sums);
  });
}

}  // namespace cnnbench::kernels::cuda
