#pragma once

#include "kernels/cuda/divisor.cuh"
#include "kernels/cuda/pack.cuh"

// This indexing serves kernels in which each thread computes one pack of channels at one pixel. A
// pack is 128 bits in NHWC and one value in NCHW.
namespace cnnbench::kernels::cuda {

struct Position {
  int n, h, w, c;
};

// Numbers the packs of a tensor in memory order.
class Positions {
 public:
  Positions(const Images& images, int width)
      : count_(images.size() / width),
        width_(width),
        channels_last_(images.channels_last),
        inner_(channels_last_ ? images.padded_channels / width : images.width),
        middle_(channels_last_ ? images.width : images.height),
        outer_(channels_last_ ? images.height : images.padded_channels) {}

  CNNBENCH_PORTABLE unsigned count() const { return count_; }

  CNNBENCH_DEVICE Position operator[](unsigned index) const {
    const auto inner = static_cast<int>(inner_.divide(index));
    const auto middle = static_cast<int>(middle_.divide(index));
    const auto outer = static_cast<int>(outer_.divide(index));
    const auto n = static_cast<int>(index);
    return channels_last_ ? Position{n, outer, middle, inner * width_}
                          : Position{n, middle, inner, outer};
  }

 private:
  unsigned count_;
  int width_;
  bool channels_last_;
  Divisor inner_, middle_, outer_;
};

// The number of the pack that holds a position.
template <int kWidth>
CNNBENCH_DEVICE unsigned pack_at(const Images& images, Position at) {
  if (kWidth > 1 || images.channels_last) {
    const unsigned row = (at.n * images.height + at.h) * images.width + at.w;
    return (row * images.padded_channels + at.c) / kWidth;
  }
  return ((at.n * images.padded_channels + at.c) * images.height + at.h) * images.width + at.w;
}

template <int kWidth>
CNNBENCH_DEVICE unsigned pack_at(const Images& images, View view, Position at) {
  const bool last = kWidth > 1 || images.channels_last;
  const unsigned gaps = last ? (at.n * images.height + at.h) * images.width + at.w : at.n;
  return pack_at<kWidth>(images, at) + gaps * (view.gap / kWidth);
}

template <class T, int kPackValues>
struct Packing {
  using Type = T;
  static constexpr int kWidth = kPackValues;

  static CNNBENCH_DEVICE Pack<T, kWidth> read(const Images& images, View view, Position at) {
    return load<T, kWidth>(view.values, pack_at<kWidth>(images, view, at));
  }
  static CNNBENCH_DEVICE void write(const Images& images, View view, Position at,
                                    const Pack<T, kWidth>& pack) {
    store(view.values, pack_at<kWidth>(images, view, at), pack);
  }
};

// Calls body(Packing{}), with whole packs or with single values.
template <class Body>
cudaError_t with_packing(Element element, bool whole_packs, const Body& body) {
  return with_type(element, [&](auto type) {
    using T = decltype(type);
    return whole_packs ? body(Packing<T, kPackWidth<T>>{}) : body(Packing<T, 1>{});
  });
}

}  // namespace cnnbench::kernels::cuda
