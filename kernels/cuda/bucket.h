#pragma once

#include "kernels/cuda/kernels.h"

// A bucket holds gradients as they are sent between GPUs: in fp32, in logical N, H, W, C order and
// with no padding, whatever layout each GPU uses.
namespace cnnbench::kernels::cuda {

// One thread block copies this piece of a tensor.
struct BucketPiece {
  static constexpr unsigned kMaxValues = 4096;
  void* tensor;
  bool is_narrow;
  bool channels_last;
  unsigned pixels, channels, padded_channels;
  unsigned first, count;  // the range of values, in logical order
  unsigned offset;        // the position of the first value in the bucket
};

struct BucketCopy {
  Element narrow;
  const BucketPiece* pieces;
  int piece_count;
  float* bucket;
  float share;  // empty_bucket multiplies each sum by this factor
};
cudaError_t fill_bucket(const BucketCopy& copy, Queue queue);
cudaError_t empty_bucket(const BucketCopy& copy, Queue queue);

}  // namespace cnnbench::kernels::cuda
