#pragma once

#include <cstdint>

// Marks a function that the CPU kernels and the CUDA kernels share.
#ifdef __CUDACC__
#define CNNBENCH_PORTABLE __host__ __device__ __forceinline__
#else
#define CNNBENCH_PORTABLE inline __attribute__((always_inline))
#endif

namespace cnnbench::kernels {

enum class Function { kIdentity, kRelu, kRelu6, kSigmoid };

struct PoolWindow {
  bool is_max;
  int height, width;
  int stride_height, stride_width;
  int top, left;
};

// The positions [first, end) along one axis.
struct Span {
  int first, end;
  CNNBENCH_PORTABLE int size() const { return end - first; }
};

// Returns the inputs in the window of output `at`, without the padding.
CNNBENCH_PORTABLE Span covered(int at, int kernel, int stride, int padding, int inputs) {
  const int first = at * stride - padding;
  return {first < 0 ? 0 : first, first + kernel > inputs ? inputs : first + kernel};
}

// The outputs whose windows hold input `at`.
CNNBENCH_PORTABLE Span covering(int at, int kernel, int stride, int padding, int outputs) {
  const int padded = at + padding;
  const int end = padded / stride + 1;
  return {padded < kernel ? 0 : (padded - kernel) / stride + 1, end > outputs ? outputs : end};
}

// Images as bytes in N, H, W, C order, whose values are (byte - mean) / deviation.
struct ByteImages {
  const uint8_t* bytes;
  const uint8_t* labels;
  uint32_t count;
  float mean, deviation;
  int replica = 0, replicas = 1;  // the replicas take batches from the set in turn

  CNNBENCH_PORTABLE uint64_t batch_at(uint64_t step) const { return step * replicas + replica; }
};

struct LrnRule {
  int radius;
  float bias, alpha, beta;
};

}  // namespace cnnbench::kernels
