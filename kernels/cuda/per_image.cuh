#pragma once

#include "kernels/cuda/channel_sums.cuh"

// These functions read and write tensors that have one value for each image and channel.
namespace cnnbench::kernels::cuda {

template <class L>
CNNBENCH_DEVICE unsigned image_of(const Tiling& tiling, PackIndex at) {
  unsigned image = at.gaps;
  if (L::kChannelsLast) {
    tiling.rows_per_image.divide(image);
  }
  return image;
}

// Returns the values for each place of the pack at a spot, multiplied by the factor.
template <class L>
CNNBENCH_DEVICE Floats<L::kWidth> read_per_image(const PerImage& a, const Tiling& tiling,
                                                 PackIndex at) {
  const unsigned row = (a.padded_channels + a.values.gap) / L::kChannels;
  const auto own = load_floats<typename L::Type, L::kChannels>(
      a.values.values, image_of<L>(tiling, at) * row + tiling.column());
  Floats<L::kWidth> values;
  CNNBENCH_UNROLL
  for (int i = 0; i < L::kWidth; ++i) {
    values[i] = own[L::channel(i)] * a.factor;
  }
  return values;
}

template <class L>
CNNBENCH_DEVICE void apply_gate(const PerImage& gate, const Tiling& tiling, PackIndex at,
                                Floats<L::kWidth>& values) {
  if (gate.values) {
    multiply_by(values, read_per_image<L>(gate, tiling, at));
  }
}

// Here each image is tiled by itself, so a tile's sums are those of one image. The grid repeats
// that tiling for each image.
class ImageTiling {
 public:
  // The images share the SMs. So there are never more tickets than one tensor's tiling has.
  ImageTiling(const Images& images, int sm_count)
      : one_(tile(first_image(images),
                  {nullptr, sm_count / images.count, false, kBlocksPerSm.back()})),
        blocks_per_image_(one_.grid().blocks),
        count_(images.count) {}

  Grid grid() const { return {int64_t{count_} * blocks_per_image_.divisor(), one_.threads}; }
  const Tiling& of_one_image() const { return one_; }

  CNNBENCH_DEVICE unsigned image() const {
    unsigned block = blockIdx.x;
    blocks_per_image_.divide(block);
    return block;
  }

  // The subtraction wraps around, so that tiles count from the image's first.
  CNNBENCH_DEVICE Tiling own() const {
    Tiling tiling = one_;
    tiling.skipped_tiles -= image() * one_.tiles();
    return tiling;
  }

  // Turns a spot of own() into a spot of the whole tensor.
  template <class L>
  CNNBENCH_DEVICE PackIndex in_tensor(PackIndex at) const {
    return {at.pack + image() * one_.rows * one_.columns,
            at.gaps + image() * (L::kChannelsLast ? one_.rows : 1), at.turn};
  }

  // Every thread must call this. Then one thread per channel of each image calls finish(channel,
  // both sums).
  template <class L, class Finish>
  CNNBENCH_DEVICE void finish_sums(const ColumnSums<L>& sums, const Reduction& reduction,
                                   const Finish& finish) const {
    const Tiling tiling = own();
    finish_channels(tiling, nth_reduction<L>(reduction, tiling, static_cast<int>(image())), sums,
                    finish);
  }

  // Every thread must call this. It writes the first of each channel's two sums.
  template <class L>
  CNNBENCH_DEVICE void write_sums(const ColumnSums<L>& sums, const PerImage& out,
                                  const Reduction& reduction) const {
    const unsigned first = image() * (out.padded_channels + out.values.gap);
    const unsigned channels = one_.columns * L::kChannels;
    finish_sums(sums, reduction, [&](unsigned channel, float2 total) {
      using T = typename L::Type;
      store_float<T>(out.values.values, first + channel, total.x * out.factor);
      for (auto c = static_cast<int>(channels); channel == 0 && c < out.padded_channels; ++c) {
        store_float<T>(out.values.values, first + c, 0);
      }
    });
  }

 private:
  static Images first_image(Images images) {
    images.count = 1;
    return images;
  }

  Tiling one_;
  Divisor blocks_per_image_;
  unsigned count_;
};

}  // namespace cnnbench::kernels::cuda
