#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/probe.h"

namespace cnnbench::kernels::cuda {
namespace {

constexpr unsigned kPatternWordsPerThread = 64;

__global__ void __launch_bounds__(kThreads)
    exponentiate_kernel(Pdl pdl, const float* x, float* y, unsigned count) {
  pdl.wait_for_previous_kernel();
  if (const unsigned i = thread_number(); i < count) {
    y[i] = expf(x[i]);
  }
}

__global__ void __launch_bounds__(kThreads)
    write_pattern_kernel(Pdl pdl, uint32_t* words, unsigned count, Pattern pattern) {
  pdl.wait_for_previous_kernel();
  for (unsigned i = thread_number(); i < count; i += gridDim.x * kThreads) {
    words[i] = pattern.word(i);
  }
}

__global__ void __launch_bounds__(kThreads)
    wrong_words_kernel(Pdl pdl, const uint32_t* words, unsigned count, Pattern pattern,
                       unsigned* wrong) {
  pdl.wait_for_previous_kernel();
  unsigned found = 0;
  for (unsigned i = thread_number(); i < count; i += gridDim.x * kThreads) {
    found += words[i] != pattern.word(i) ? 1 : 0;
  }
  if (found > 0) {
    atomicAdd(wrong, found);
  }
}

}  // namespace

cudaError_t exponentiate(const float* x, float* y, unsigned count, Queue queue) {
  return launch_over(count, exponentiate_kernel, queue, x, y, count);
}

cudaError_t write_pattern(uint32_t* words, unsigned count, Pattern pattern, Queue queue) {
  return launch_over(divide_up(count, kPatternWordsPerThread), write_pattern_kernel, queue, words,
                     count, pattern);
}

cudaError_t count_wrong_words(const uint32_t* words, unsigned count, Pattern pattern,
                              unsigned* wrong, Queue queue) {
  return launch_over(divide_up(count, kPatternWordsPerThread), wrong_words_kernel, queue, words,
                     count, pattern, wrong);
}

}  // namespace cnnbench::kernels::cuda
