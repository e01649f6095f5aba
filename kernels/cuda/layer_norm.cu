#include "kernels/cuda/channel_sums.cuh"
#include "kernels/cuda/positions.cuh"

// A layer norm sums over each pixel's channels. In NHWC a few lanes of a warp share a pixel and add
// up their sums by shuffles. In NCHW a thread has a pixel to itself, so that a warp still reads
// neighbouring values. The second pass over a pixel finds it in the cache.
namespace cnnbench::kernels::cuda {
namespace {

struct PixelLanes {
  int bits;        // 2^bits lanes share a pixel
  unsigned packs;  // of one pixel
  Divisor pixels;  // of one image
};

CNNBENCH_DEVICE float mean_over_lanes(float sum, PixelLanes lanes, int channels) {
  for (int distance = 1; distance < 1 << lanes.bits; distance *= 2) {
    sum += __shfl_xor_sync(kWholeWarp, sum, distance);
  }
  return sum * __fdividef(1, static_cast<float>(channels));
}

// The sums are taken around a pivot, the pixel's first value, so that a large mean does not cancel.
template <class P>
__global__ void __launch_bounds__(kThreads)
    layer_norm_kernel(Pdl pdl, LayerNorm a, PixelLanes lanes) {
  pdl.wait_for_previous_kernel();
  using T = typename P::Type;
  using L = Layout<T, P::kWidth, true>;
  constexpr int kWidth = P::kWidth;
  const unsigned row = thread_number() >> lanes.bits;
  const unsigned lane = thread_number() & ((1U << lanes.bits) - 1);
  // A thread past the last pixel has no packs, but still takes part in the shuffles.
  const unsigned packs = row < a.images.rows() ? lanes.packs : 0;
  unsigned image = row;
  const unsigned pixel = lanes.pixels.divide(image);
  const unsigned step = kWidth > 1 ? 1 : lanes.pixels.divisor();
  const unsigned first = kWidth > 1 ? row * packs : image * packs * step + pixel;
  const auto is_real = [&](unsigned pack, int i) {
    return static_cast<int>(pack) * kWidth + i < a.images.channels;
  };
  const auto scaled_dy = [&](unsigned pack) {
    Floats<kWidth> g{};
    if (a.dy != nullptr) {
      g = load_floats<T, kWidth>(a.dy, first + pack * step);
      multiply_by(g, load_column<L>(a.gamma, pack, 1));
    }
    return g;
  };

  const float pivot = packs > 0 ? load_float<T>(a.x, first * kWidth) : 0;
  float sum = 0;
  float squares = 0;
  float g_sum = 0;
  float products = 0;
  for (unsigned pack = lane; pack < packs; pack += 1U << lanes.bits) {
    const auto x = load_floats<T, kWidth>(a.x, first + pack * step);
    const auto g = scaled_dy(pack);
    CNNBENCH_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      const float difference = is_real(pack, i) ? x[i] - pivot : 0;
      sum += difference;
      squares += difference * difference;
      g_sum += g[i];
      products += g[i] * difference;
    }
  }
  const int channels = a.images.channels;
  const float offset = mean_over_lanes(sum, lanes, channels);
  const float variance = mean_over_lanes(squares, lanes, channels) - offset * offset;
  const float scale = rsqrtf((variance < 0 ? 0 : variance) + a.epsilon);
  const float shift = mean_over_lanes(g_sum, lanes, channels);
  const float tilt = (mean_over_lanes(products, lanes, channels) - shift * offset) * scale;
  const float mean = pivot + offset;
  if (a.moments != nullptr && packs > 0 && lane == 0) {
    reinterpret_cast<float2*>(a.moments)[row] = {mean, scale};
  }

  for (unsigned pack = lane; pack < packs && a.result != nullptr; pack += 1U << lanes.bits) {
    auto values = load_floats<T, kWidth>(a.x, first + pack * step);
    const auto factors = a.dy != nullptr ? scaled_dy(pack) : load_column<L>(a.gamma, pack, 1);
    const auto beta = load_column<L>(a.beta, pack, 0);
    CNNBENCH_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      const float normal = (values[i] - mean) * scale;
      const float result = a.dy != nullptr ? (factors[i] - shift - normal * tilt) * scale
                                           : normal * factors[i] + beta[i];
      values[i] = is_real(pack, i) ? result : 0;
    }
    store(a.result, first + pack * step, narrow<T>(values));
  }
}

template <class L>
__global__ void __launch_bounds__(kTileThreads / 2)
    layer_norm_sums_kernel(Pdl pdl, LayerNorm a, Tiling tiling, Reduction reduction) {
  pdl.wait_for_previous_kernel();
  ColumnSums<L> sums;
  struct Row {
    typename L::Packed dy, x;
  };
  const auto fetch = [&](PackIndex at) { return Row{L::read(a.dy, at), L::read(a.x, at)}; };
  const auto add = [&](PackIndex at, const Row& row) {
    unsigned first = at.gaps;
    if (!L::kChannelsLast) {
      first = at.gaps * a.images.pixels() + tiling.rows_per_image.divide(at.pack) * L::kWidth;
    }
    const auto dy = widen(row.dy);
    const auto x = widen(row.x);
    CNNBENCH_UNROLL
    for (int i = 0; i < L::kWidth; ++i) {
      const float2 moments =
          reinterpret_cast<const float2*>(a.moments)[first + (L::kChannelsLast ? 0 : i)];
      sums.add(i, dy[i], dy[i] * (x[i] - moments.x) * moments.y);
    }
  };
  if (tiling.column() < tiling.columns) {
    for_each_row<L, 2>(tiling, Walk::kUp, fetch, add);
  }
  finish_channels(tiling, reduction, sums, [&](unsigned channel, float2 total) {
    a.dbeta[channel] = total.x;
    a.dgamma[channel] = total.y;
  });
}

}  // namespace

cudaError_t layer_norm(const LayerNorm& norm, Queue queue) {
  constexpr unsigned kPacksPerLane = 3;
  const Images& images = norm.images;
  return with_packing(images.element, packs_channels(images), [&](auto packing) {
    constexpr unsigned kWidth = decltype(packing)::kWidth;
    PixelLanes lanes{0, images.padded_channels / kWidth, Divisor(images.pixels())};
    while (kWidth > 1 && 1 << lanes.bits < kWarp && kPacksPerLane << lanes.bits < lanes.packs) {
      ++lanes.bits;
    }
    return launch_over(images.rows() << lanes.bits, layer_norm_kernel<decltype(packing)>, queue,
                       norm, lanes);
  });
}

cudaError_t layer_norm_sums(const LayerNorm& norm, const Reduction& reduction, Queue queue) {
  const Tiling tiling = tile_in_small_blocks(norm.images, queue);
  return with_layout(norm.images, [&](auto layout) {
    return launch(layer_norm_sums_kernel<decltype(layout)>, tiling.grid(), queue, norm, tiling,
                  reduction);
  });
}

}  // namespace cnnbench::kernels::cuda
