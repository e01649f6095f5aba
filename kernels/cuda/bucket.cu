#include "kernels/cuda/bucket.h"
#include "kernels/cuda/pack.cuh"

namespace cnnbench::kernels::cuda {
namespace {

// Most tensors are stored in logical order, and their indices need no division.
CNNBENCH_DEVICE bool is_in_logical_order(const BucketPiece& piece) {
  return piece.channels == piece.padded_channels && (piece.channels_last || piece.pixels == 1);
}

CNNBENCH_DEVICE unsigned stored_index(const BucketPiece& piece, unsigned logical) {
  if (is_in_logical_order(piece)) {
    return logical;
  }
  const unsigned row = logical / piece.channels;
  const unsigned c = logical % piece.channels;
  return piece.channels_last
             ? row * piece.padded_channels + c
             : (row / piece.pixels * piece.padded_channels + c) * piece.pixels + row % piece.pixels;
}

template <class T, bool kFills>
CNNBENCH_DEVICE void copy_pack(T* tensor, float* bucket, unsigned pack, float share) {
  constexpr int kWidth = kPackWidth<T>;
  constexpr int kRun = kPackWidth<float>;
  auto values = kFills ? load_floats<T, kWidth>(tensor, pack) : Floats<kWidth>{};
  CNNBENCH_UNROLL
  for (int first = 0; first < kWidth; first += kRun) {
    const unsigned index = (pack * kWidth + first) / kRun;
    auto run = kFills ? Floats<kRun>{} : load_floats<float, kRun>(bucket, index);
    CNNBENCH_UNROLL
    for (int i = 0; i < kRun; ++i) {
      if constexpr (kFills) {
        run[i] = values[first + i];
      } else {
        values[first + i] = run[i] * share;
      }
    }
    if constexpr (kFills) {
      store(bucket, index, narrow<float>(run));
    }
  }
  if constexpr (!kFills) {
    store(tensor, pack, narrow<T>(values));
  }
}

template <class T, bool kFills>
CNNBENCH_DEVICE void copy_piece(const BucketPiece& piece, float* __restrict__ bucket, float share) {
  T* __restrict__ tensor = static_cast<T*>(piece.tensor);
  const bool is_aligned = piece.first % kPackWidth<T> == 0 && piece.offset % kPackWidth<float> == 0;
  const unsigned packs = is_aligned && is_in_logical_order(piece) ? piece.count / kPackWidth<T> : 0;
  for (unsigned pack = threadIdx.x; pack < packs; pack += kThreads) {
    copy_pack<T, kFills>(tensor + piece.first, bucket, pack, share);
  }
  for (unsigned i = packs * kPackWidth<T> + threadIdx.x; i < piece.count; i += kThreads) {
    const unsigned at = stored_index(piece, piece.first + i);
    if constexpr (kFills) {
      bucket[i] = static_cast<float>(tensor[at]);
    } else {
      tensor[at] = static_cast<T>(bucket[i] * share);
    }
  }
}

template <class T, bool kFills>
__global__ void __launch_bounds__(kThreads) bucket_kernel(Pdl pdl, BucketCopy a) {
  pdl.wait_for_previous_kernel();
  const BucketPiece piece = a.pieces[blockIdx.x];
  if (piece.is_narrow) {
    copy_piece<T, kFills>(piece, a.bucket + piece.offset, a.share);
  } else {
    copy_piece<float, kFills>(piece, a.bucket + piece.offset, a.share);
  }
}

template <bool kFills>
cudaError_t copy_bucket(const BucketCopy& copy, Queue queue) {
  return with_type(copy.narrow, [&](auto type) {
    return launch(bucket_kernel<decltype(type), kFills>, {copy.piece_count, kThreads}, queue, copy);
  });
}

}  // namespace

cudaError_t fill_bucket(const BucketCopy& copy, Queue queue) {
  return copy_bucket<true>(copy, queue);
}

cudaError_t empty_bucket(const BucketCopy& copy, Queue queue) {
  return copy_bucket<false>(copy, queue);
}

}  // namespace cnnbench::kernels::cuda
