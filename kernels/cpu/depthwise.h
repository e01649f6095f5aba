#pragma once

#include "kernels/cpu/epilogue.h"

// These kernels are the three passes of a convolution whose groups lie within one vector of
// channels. Each plane is then a convolution of its own. In a depthwise convolution all arithmetic
// is lane by lane. A wider group adds one permutation of the input for each of its channels.
//
// The rows under the window are copied into a ring in the L1 cache, with their zero padding. So
// the inner loops check no bounds. They keep a strip of outputs in registers, and load each input
// once for all the taps of a row that use it.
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

template <class T, int kWidth, int kStride, bool kGrouped>
class Passes {
 public:
  explicit Passes(const Depthwise& a) : a_(a) {}

  void run() const {
    if (a_.pass == ConvolutionPass::kFprop) {
      fprop();
    } else if (a_.pass == ConvolutionPass::kDgrad) {
      dgrad();
    } else {
      wgrad();
    }
  }

 private:
  // The inputs under a strip, and the earlier outputs whose windows reach into a strip of inputs.
  static constexpr int kInputs = (kStrip - 1) * kStride + kWidth;
  static constexpr int kHalo = (kWidth - 1) / kStride;

  int channels() const { return kGrouped ? a_.group_channels : 1; }

  // In each lane, this takes that channel of the lane's own group.
  CNNBENCH_PORTABLE Floats spread(Floats values, int channel) const {
    return kGrouped ? permute(values, (lane_numbers() & -a_.group_channels) + channel) : values;
  }

  int64_t tap_at(int row, int column, int channel) const {
    return (int64_t{row} * kWidth + column) * channels() + channel;
  }

  const Floats* weights_of(int64_t block) const {
    return reinterpret_cast<const Floats*>(a_.w) + block * block_weights(a_);
  }

  T* plane(void* tensor, const Images& images, int64_t image, int64_t block) const {
    return static_cast<T*>(tensor) + vector_at(images, image, block, 0);
  }

  Span rows_under(int h) const {
    return covered(h, a_.window.height, a_.window.stride_height, a_.window.top, a_.in.height);
  }

  int first_tap_row(int h, Span rows) const {
    return rows.first - (h * a_.window.stride_height - a_.window.top);
  }

  // Calls body(input, tap, output) for each multiplication of one filter row with a strip.
  template <class Body>
  CNNBENCH_PORTABLE void for_each_product(const Floats* row, int channel, const Body& body) const {
#pragma GCC unroll 32
    for (int j = 0; j < kInputs; ++j) {
      const Floats input = spread(row[j], channel);
#pragma GCC unroll 8
      for (int k = 0; k < kWidth; ++k) {
        if (j >= k && (j - k) % kStride == 0 && (j - k) / kStride < kStrip) {
          body(input, k, (j - k) / kStride);
        }
      }
    }
  }

  CNNBENCH_PORTABLE void load_taps(const Floats* weights, int row, int channel,
                                   Floats (&taps)[kWidth]) const {
#pragma GCC unroll 8
    for (int k = 0; k < kWidth; ++k) {
      taps[k] = weights[tap_at(row, k, channel)];
    }
  }

  void fprop_band(Ring<T>& ring, int64_t image, int64_t block, Span band) const {
    ring.start(plane(a_.x, a_.in, image, block));
    int64_t y = vector_at(a_.out, image, block, int64_t{band.first} * a_.out.width);
    const Floats* weights = weights_of(block);
    const Finisher<T> finisher(a_.epilogue, a_.out, a_.y, block);
    const int64_t width = a_.out.width;
    for (int h = band.first; h < band.end; ++h, y += width * kLanes) {
      const Span span = rows_under(h);
      const int first_tap = first_tap_row(h, span);
      const Floats* rows[Depthwise::kMaxKernel];
      ring.fetch(span, rows);
      for (int64_t left = 0; left < width; left += kStrip) {
        Floats sums[kStrip] = {};
        for (int i = 0; i < span.size(); ++i) {
          for (int channel = 0; channel < channels(); ++channel) {
            Floats taps[kWidth];
            load_taps(weights, first_tap + i, channel, taps);
            for_each_product(rows[i] + left * kStride, channel,
                             [&](Floats input, int k, int output)
                                 CNNBENCH_INLINED { sums[output] += input * taps[k]; });
          }
        }
#pragma GCC unroll 8
        for (int i = 0; i < kStrip; ++i) {
          if (left + i < width) {
            prefetch_after(static_cast<T*>(a_.y) + y + (left + i) * kLanes);
            finisher.put(y + (left + i) * kLanes, sums[i]);
          }
        }
      }
      finisher.end_run(y, width);
    }
  }

  // One large image is divided into bands of rows, as it is by the pointwise convolutions before
  // and after. Each thread then finds most of its inputs in its own cache.
  void fprop() const {
    const bool has_bands = a_.in.count == 1 && a_.in.pixels() / 2 >= a_.in.channels;
    const int bands = has_bands ? std::clamp<int>(a_.out.height / 8, 1, a_.threads) : 1;
#pragma omp parallel
    {
      const Passes own = *this;
      Ring<T> ring(a_, a_.in, a_.window.left);
#pragma omp for schedule(static) collapse(3) nowait
      for (int band = 0; band < bands; ++band) {
        for (int64_t block = 0; block < block_count(a_.in); ++block) {
          for (int64_t image = 0; image < a_.in.count; ++image) {
            own.fprop_band(ring, image, block,
                           {a_.out.height * band / bands, a_.out.height * (band + 1) / bands});
          }
        }
      }
    }
  }

  // In dgrad, the filters and the channels of each group change places.
  const Floats* transposed_weights(int64_t block, Floats* room) const {
    const Floats* weights = weights_of(block);
    for (int64_t i = 0; kGrouped && i < block_weights(a_); ++i) {
      const auto filter = static_cast<int>(i % channels());
      Floats turned{};
      for (int channel = 0; channel < channels(); ++channel) {
        turned = (lane_numbers() & (channels() - 1)) == channel
                     ? spread(weights[i - filter + channel], filter)
                     : turned;
      }
      room[i] = turned;
    }
    return kGrouped ? room : weights;
  }

  // A strip of outputs, with the halo before it, gives kStride times as many columns of dx.
  void dgrad_plane(Ring<T>& ring, const Floats* weights, int64_t image, int64_t block) const {
    const PoolWindow window = a_.window;
    const int64_t width = a_.in.width;
    ring.start(plane(a_.y, a_.out, image, block));
    T* dx = plane(a_.x, a_.in, image, block);
    for (int h = 0; h < a_.in.height; ++h, dx += width * kLanes) {
      const Span span = covering(h, window.height, kStride, window.top, a_.out.height);
      const Floats* rows[Depthwise::kMaxKernel];
      ring.fetch(span, rows);
      for (int64_t left = window.left / kStride; left * kStride < width + window.left;
           left += kStrip) {
        Floats sums[kStrip * kStride] = {};
        for (int i = 0; i < span.size(); ++i) {
          for (int channel = 0; channel < channels(); ++channel) {
            Floats taps[kWidth];
            load_taps(weights, h + window.top - (span.first + i) * kStride, channel, taps);
            scatter_row(rows[i] + left, channel, taps, sums);
          }
        }
#pragma GCC unroll 16
        for (int i = 0; i < kStrip * kStride; ++i) {
          if (const int64_t w = left * kStride + i - window.left; w >= 0 && w < width) {
            prefetch_after(dx + w * kLanes);
            store(dx + w * kLanes, sums[i]);
          }
        }
      }
    }
  }

  CNNBENCH_PORTABLE void scatter_row(const Floats* row, int channel, const Floats (&taps)[kWidth],
                                     Floats (&sums)[kStrip * kStride]) const {
#pragma GCC unroll 16
    for (int j = 0; j < kStrip + kHalo; ++j) {
      const Floats dy = spread(row[j], channel);
#pragma GCC unroll 8
      for (int k = 0; k < kWidth; ++k) {
        if (const int i = (j - kHalo) * kStride + k; i >= 0 && i < kStrip * kStride) {
          sums[i] += dy * taps[k];
        }
      }
    }
  }

  void dgrad() const {
#pragma omp parallel
    {
      const Passes own = *this;
      Ring<T> ring(a_, a_.out, kHalo);
      const Floats* weights = nullptr;
#pragma omp for schedule(static) collapse(2) nowait
      for (int64_t block = 0; block < block_count(a_.in); ++block) {
        for (int64_t image = 0; image < a_.in.count; ++image) {
          if (weights == nullptr || image == 0) {
            weights = transposed_weights(block, ring.spare());
          }
          own.dgrad_plane(ring, weights, image, block);
        }
      }
    }
  }

  void wgrad_plane(Ring<T>& ring, int64_t image, int64_t block, Floats* dw) const {
    ring.start(plane(a_.x, a_.in, image, block));
    const T* y = plane(a_.y, a_.out, image, block);
    const int64_t width = a_.out.width;
    for (int h = 0; h < a_.out.height; ++h, y += width * kLanes) {
      const Span span = rows_under(h);
      const int first_tap = first_tap_row(h, span);
      const Floats* rows[Depthwise::kMaxKernel];
      ring.fetch(span, rows);
      for (int64_t left = 0; left < width; left += kStrip) {
        Floats dy[kStrip];
#pragma GCC unroll 8
        for (int i = 0; i < kStrip; ++i) {
          prefetch_after(y + (left + i) * kLanes);
          dy[i] = left + i < width ? load(y + (left + i) * kLanes) : Floats{};
        }
        for (int i = 0; i < span.size(); ++i) {
          for (int channel = 0; channel < channels(); ++channel) {
            Floats sums[kWidth];
            load_taps(dw, first_tap + i, channel, sums);
            for_each_product(rows[i] + left * kStride, channel,
                             [&](Floats input, int k, int output)
                                 CNNBENCH_INLINED { sums[k] += input * dy[output]; });
#pragma GCC unroll 8
            for (int k = 0; k < kWidth; ++k) {
              dw[tap_at(first_tap + i, k, channel)] = sums[k];
            }
          }
        }
      }
    }
  }

  // Each image is summed by itself first, which keeps the rounding of a large batch small.
  void wgrad() const {
    const int64_t parts = batch_parts(a_);
    const int64_t count = block_weights(a_);
    const int64_t all = block_count(a_.in) * count;
    auto* dw = reinterpret_cast<Floats*>(a_.w);
    Floats* partials =
        parts > 1 ? static_cast<Floats*>(a_.scratch) + a_.threads * thread_vectors(a_) : dw;
#pragma omp parallel
    {
      const Passes own = *this;
      Ring<T> ring(a_, a_.in, a_.window.left);
#pragma omp for schedule(static) collapse(2) nowait
      for (int64_t part = 0; part < parts; ++part) {
        for (int64_t block = 0; block < block_count(a_.in); ++block) {
          Floats* total = partials + part * all + block * count;
          std::fill_n(total, count, Floats{});
          const int64_t end = a_.in.count * (part + 1) / parts;
          for (int64_t image = a_.in.count * part / parts; image < end; ++image) {
            std::fill_n(ring.spare(), count, Floats{});
            own.wgrad_plane(ring, image, block, ring.spare());
            for (int64_t i = 0; i < count; ++i) {
              total[i] += ring.spare()[i];
            }
          }
        }
      }
    }
    for (int64_t i = 0; parts > 1 && i < all; ++i) {
      Floats total{};
      for (int64_t part = 0; part < parts; ++part) {
        total += partials[part * all + i];
      }
      dw[i] = total;
    }
  }

  Depthwise a_;
};

template <class T, int kWidth, bool kGrouped>
void run_with_width(const Depthwise& a) {
  if (a.window.stride_width == 1) {
    Passes<T, kWidth, 1, kGrouped>(a).run();
  } else {
    Passes<T, kWidth, 2, kGrouped>(a).run();
  }
}

template <class T>
void run(const Depthwise& a) {
  if (a.group_channels > 1) {
    run_with_width<T, 3, true>(a);
  } else if (a.window.width == 3) {
    run_with_width<T, 3, false>(a);
  } else if (a.window.width == 5) {
    run_with_width<T, 5, false>(a);
  } else {
    run_with_width<T, 7, false>(a);
  }
}

}  // namespace
}  // namespace cnnbench::kernels::cpu::depthwise
