#pragma once

#include "kernels/cuda/channel_sums.cuh"
#include "kernels/cuda/positions.cuh"

// These functions compute a channel's mean and variance. The sums are taken around a pivot, one of
// the channel's own values, so that a large mean causes no cancellation.
namespace cnnbench::kernels::cuda {

CNNBENCH_DEVICE Position pivot_position(const Images& images, unsigned channel) {
  return {0, images.height / 2, images.width / 2, static_cast<int>(channel)};
}

template <class L>
CNNBENCH_DEVICE float pivot_of(const Images& images, View x, unsigned channel) {
  return widen(Packing<typename L::Type, 1>::read(images, x, pivot_position(images, channel)))[0];
}

// Sums this thread's rows, and calls keep(spot, pack) for each of them.
template <class L, class Keep>
CNNBENCH_DEVICE ColumnSums<L> sum_around_pivots(const Images& images, View x, const Tiling& tiling,
                                                Walk walk, const Keep& keep) {
  ColumnSums<L> sums;
  if (tiling.column() >= tiling.columns) {
    return sums;
  }
  const auto pivots = Packing<typename L::Type, L::kChannels>::read(
      images, x, pivot_position(images, tiling.column() * L::kChannels));
  for_each_row<L, 8>(
      tiling, walk, [&](PackIndex at) { return L::read(x, at); },
      [&](PackIndex at, const typename L::Packed& pack) {
        keep(at, pack);
        const auto values = widen(pack);
        const auto pivot = widen(pivots);
        CNNBENCH_UNROLL
        for (int i = 0; i < L::kWidth; ++i) {
          const float difference = values[i] - pivot[L::channel(i)];
          sums.add(i, difference, difference * difference);
        }
      });
  return sums;
}

struct MeanAndVariance {
  float mean, variance;
};

CNNBENCH_DEVICE MeanAndVariance moments_of(float2 sums, float pivot, float rows) {
  const float offset = sums.x / rows;
  const float spread = sums.y / rows - offset * offset;
  return {pivot + offset, spread < 0 ? 0 : spread};
}

// These are a channel's running statistics before this step. A kernel loads them early to hide the
// latency.
struct Running {
  MeanAndVariance before;
  int frozen;
};

CNNBENCH_DEVICE Running read_running(const Moments& m, unsigned channel) {
  if (m.running_mean == nullptr) {
    return {{}, 1};
  }
  return {{m.running_mean[channel], m.running_variance[channel]}, m.control->frozen};
}

CNNBENCH_DEVICE void record_moments(const Moments& m, unsigned channel, float rows,
                                    MeanAndVariance now, Running running) {
  m.mean[channel] = now.mean;
  m.variance[channel] = now.variance;
  if (running.frozen == 0) {
    const float unbiased = rows > 1 ? now.variance * (rows / (rows - 1)) : now.variance;
    m.running_mean[channel] = m.keep * running.before.mean + m.take * now.mean;
    m.running_variance[channel] = m.keep * running.before.variance + m.take * unbiased;
  }
}

}  // namespace cnnbench::kernels::cuda
