#pragma once

#include "kernels/cpu/depthwise_ring.h"
#include "kernels/cpu/epilogue.h"

// These kernels are the three passes of a convolution whose groups lie within one vector of
// channels. Each plane is then a convolution of its own. In a depthwise convolution all arithmetic
// is lane by lane. A wider group adds one permutation of the input for each of its channels.
//
// The rows under the window are copied into a ring in the L1 cache, with their zero padding. So
// the inner loops check no bounds. They keep a strip of outputs in registers, and load each input
// once for all the taps of a row that use it. The usual fprop in fp32 does without the ring.
namespace cnnbench::kernels::cpu::depthwise {
namespace {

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
  template <class Row, class Body>
  CNNBENCH_PORTABLE void for_each_product(const Row& row, int channel, const Body& body) const {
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

  // Adds the products of one filter row with a strip.
  CNNBENCH_PORTABLE void add_row(const auto& row, const Floats* weights, int tap_row,
                                 Floats (&sums)[kStrip]) const {
    for (int channel = 0; channel < channels(); ++channel) {
      Floats taps[kWidth];
      load_taps(weights, tap_row, channel, taps);
      for_each_product(row, channel, [&](Floats input, int k, int output) CNNBENCH_INLINED {
        sums[output] += input * taps[k];
      });
    }
  }

  // Calls write_row(finisher, h, y) for each row h, which starts at element y. The second pass of
  // an activation takes several rows at a time.
  CNNBENCH_PORTABLE void for_each_row(int64_t image, int64_t block, Span band,
                                      const auto& write_row) const {
    constexpr int64_t kLongRun = int64_t{64} * kLanes;
    const Finisher<T> finisher(a_.epilogue, a_.out, a_.y, block);
    int64_t y = vector_at(a_.out, image, block, int64_t{band.first} * a_.out.width);
    int64_t unfinished = y;
    for (int h = band.first; h < band.end; ++h) {
      write_row(finisher, h, y);
      y += int64_t{a_.out.width} * kLanes;
      if (y - unfinished >= kLongRun || h + 1 == band.end) {
        finisher.end_run(unfinished, (y - unfinished) / kLanes);
        unfinished = y;
      }
    }
  }

  // Writes some pixels of the strip that starts at `first`.
  static CNNBENCH_PORTABLE void put_strip(const Finisher<T>& finisher, int64_t first,
                                          Floats (&sums)[kStrip], Span pixels) {
    if (pixels.size() == kStrip) {
      finisher.put_run(first, sums);
    } else {
      finisher.put_some(sums, pixels, [=](int64_t i) { return first + i * kLanes; });
    }
  }

  void fprop_from_ring(Ring<T>& ring, int64_t image, int64_t block, Span band) const {
    ring.start(plane(a_.x, a_.in, image, block));
    const Floats* weights = weights_of(block);
    const int width = a_.out.width;
    for_each_row(image, block, band, [&](const auto& finisher, int h, int64_t y) CNNBENCH_INLINED {
      const Span span = rows_under(h);
      const int first_tap = first_tap_row(h, span);
      const Floats* rows[Depthwise::kMaxKernel];
      ring.fetch(span, rows);
      for (int left = 0; left < width; left += kStrip, y += int64_t{kStrip} * kLanes) {
        Floats sums[kStrip] = {};
        for (int i = 0; i < span.size(); ++i) {
          add_row(rows[i] + int64_t{left} * kStride, weights, first_tap + i, sums);
        }
        finisher.template prefetch<kStrip>(y + kBytesAhead / sizeof(T));
        put_strip(finisher, y, sums, {0, std::min(kStrip, width - left)});
      }
    });
  }

  // The inputs of a strip in one row of x itself. Up to kWidth / 2 at each end may be padding.
  struct RowInPlace {
    const Floats* first;
    int left_zeros, right_zeros;

    CNNBENCH_PORTABLE Floats operator[](int j) const {
      const int from_right = kInputs - 1 - j;
      const bool is_zero = (j < kWidth / 2 && j < left_zeros) ||
                           (from_right < kWidth / 2 && from_right < right_zeros);
      return is_zero ? Floats{} : first[j];
    }
  };

  int right_zeros(int left) const {
    return left * kStride + kInputs - a_.window.left - a_.in.width;
  }

  bool can_read_in_place() const {
    return a_.out.width >= kStrip &&
           std::max(a_.window.left, right_zeros(a_.out.width - kStrip)) <= kWidth / 2;
  }

  // A short last strip starts early, so that it reads no more padding than a whole one.
  void fprop_in_place(int64_t image, int64_t block, Span band) const {
    const auto* x = reinterpret_cast<const Floats*>(plane(a_.x, a_.in, image, block));
    const Floats* weights = weights_of(block);
    const int width = a_.out.width;
    const int64_t stride = a_.in.width;
    for_each_row(image, block, band, [&](const auto& finisher, int h, int64_t y) CNNBENCH_INLINED {
      const Span span = rows_under(h);
      const int first_tap = first_tap_row(h, span);
      // No earlier row of outputs has read these inputs. Each strip prefetches its share of them.
      constexpr int kFreshInputs = kStrip * kStride * kStride;
      constexpr int64_t kVectorsAhead = kBytesAhead / sizeof(Floats);
      const Floats* fresh = x + (span.end - kStride) * stride;
      for (int done = 0; done < width; done += kStrip, fresh += kFreshInputs) {
        prefetch_run<kFreshInputs * sizeof(Floats)>(fresh + kVectorsAhead);
        finisher.template prefetch<kStrip>(y + int64_t{done} * kLanes + kBytesAhead / sizeof(T));
        const int left = std::min(done, width - kStrip);
        const int column = left * kStride - a_.window.left;
        RowInPlace row{x + (span.first * stride + column), -column, right_zeros(left)};
        Floats sums[kStrip] = {};
        if (kWidth == 3 && span.size() == 3) {
#pragma GCC unroll 3
          for (int i = 0; i < 3; ++i, row.first += stride) {
            add_row(row, weights, first_tap + i, sums);
          }
        } else {
          for (int i = 0; i < span.size(); ++i, row.first += stride) {
            add_row(row, weights, first_tap + i, sums);
          }
        }
        put_strip(finisher, y + int64_t{left} * kLanes, sums, {done - left, kStrip});
      }
    });
  }

  void fprop_band(Ring<T>& ring, int64_t image, int64_t block, Span band) const {
    if constexpr (std::is_same_v<T, float> && !kGrouped) {
      if (can_read_in_place()) {
        fprop_in_place(image, block, band);
        return;
      }
    }
    fprop_from_ring(ring, image, block, band);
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
