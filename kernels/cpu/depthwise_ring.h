#pragma once

#include "kernels/cpu/lanes.h"

// This is the scratch memory of the depthwise kernels, and the ring of rows that they keep in it.
namespace cnnbench::kernels::cpu::depthwise {
namespace {

constexpr int kStrip = 7;  // the usual widths are multiples of seven

inline int64_t ring_row_vectors(const Depthwise& a) {
  return int64_t{a.in.width} + int64_t{2} * (a.window.width + a.window.stride_width * kStrip);
}

inline int64_t block_weights(const Depthwise& a) {
  return int64_t{a.window.height} * a.window.width * a.group_channels;
}

// A thread has its ring, and then one block's weights.
inline int64_t thread_vectors(const Depthwise& a) {
  return a.window.height * ring_row_vectors(a) + block_weights(a);
}

// A wgrad splits the batch into parts if there are too few blocks to keep the threads even.
inline int64_t batch_parts(const Depthwise& a) {
  return a.pass == ConvolutionPass::kWgrad && block_count(a.in) < 8 * a.threads
             ? std::min(a.in.count, a.threads)
             : 1;
}

inline size_t scratch_bytes(const Depthwise& a) {
  const int64_t partials = batch_parts(a) > 1 ? batch_parts(a) * block_count(a.in) : 0;
  return (a.threads * thread_vectors(a) + partials * block_weights(a)) * sizeof(Floats);
}

// The last rows of one plane, in fp32, with `left` zeros before each and zeros after it.
template <class T>
class Ring {
 public:
  Ring(const Depthwise& a, const Images& images, int left)
      : rows_(static_cast<Floats*>(a.scratch) + omp_get_thread_num() * thread_vectors(a)),
        stride_(ring_row_vectors(a)),
        count_(a.window.height),
        width_(images.width),
        left_(left) {
    std::fill_n(rows_, count_ * stride_, Floats{});
  }

  Floats* spare() const { return rows_ + count_ * stride_; }

  void start(const T* plane) {
    plane_ = plane;
    next_ = 0;
  }

  // Sets the pointers of `rows` to the rows of the span. Spans may only move down.
  void fetch(Span span, const Floats** rows) {
    for (next_ = std::max(next_, span.first); next_ < span.end; ++next_) {
      Floats* to = rows_ + next_ % count_ * stride_ + left_;
      const T* from = plane_ + int64_t{next_} * width_ * kLanes;
      for (int64_t w = 0, end = width_; w < end; ++w) {
        prefetch_after(from + w * kLanes);
        to[w] = load(from + w * kLanes);
      }
    }
    for (int i = 0, slot = span.first % count_; i < span.size(); ++i) {
      rows[i] = rows_ + slot * stride_;
      slot = slot + 1 == count_ ? 0 : slot + 1;
    }
  }

 private:
  Floats* rows_;
  int64_t stride_;
  int count_, width_, left_;
  const T* plane_ = nullptr;
  int next_ = 0;
};

}  // namespace
}  // namespace cnnbench::kernels::cpu::depthwise
