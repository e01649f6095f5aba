#include "kernels/cuda/channel_sums.cuh"
#include "kernels/cuda/positions.cuh"

namespace cnnbench::kernels::cuda {
namespace {

// `sum` and `squares` are of the values less `pivot`.
CNNBENCH_DEVICE void record_moments(const Moments& m, unsigned channel, float rows, float pivot,
                                    float sum, float squares) {
  const float offset = sum / rows;
  const float spread = squares / rows - offset * offset;
  const float mean = pivot + offset;
  const float variance = spread < 0 ? 0 : spread;
  m.mean[channel] = mean;
  m.variance[channel] = variance;
  if (m.running_mean != nullptr && m.control->frozen == 0) {
    const float unbiased = rows > 1 ? variance * (rows / (rows - 1)) : variance;
    m.running_mean[channel] = m.keep * m.running_mean[channel] + m.take * mean;
    m.running_variance[channel] = m.keep * m.running_variance[channel] + m.take * unbiased;
  }
}

// Sums are taken around one of the channel's own values, so that a large mean cancels nothing.
template <class L>
__global__ void __launch_bounds__(kTileThreads)
    statistics_kernel(Images images, Tiling tiling, const void* x, Moments moments,
                      Reduction reduction) {
  const auto pivot_of = [&](unsigned channel) {
    const Position centre{0, images.height / 2, images.width / 2, static_cast<int>(channel)};
    return load_float<typename L::Type>(x, pack_at<1>(images, centre));
  };
  ColumnSums<L> sums;
  if (tiling.column() < tiling.columns) {
    Floats<L::kChannels> pivot;
    CNNBENCH_UNROLL
    for (int k = 0; k < L::kChannels; ++k) {
      pivot[k] = pivot_of(tiling.column() * L::kChannels + k);
    }
    for_each_row<L, 4>(
        tiling, Walk::kUp, [&](unsigned pack) { return L::load_pack(x, pack); },
        [&](unsigned, const typename L::Packed& pack) {
          const auto values = widen(pack);
          CNNBENCH_UNROLL
          for (int i = 0; i < L::kWidth; ++i) {
            const float difference = values[i] - pivot[L::channel(i)];
            sums.first[L::channel(i)] += difference;
            sums.second[L::channel(i)] += difference * difference;
          }
        });
  }
  finish_channels(tiling, reduction, sums, [&](unsigned channel, float sum, float squares) {
    record_moments(moments, channel, images.rows(), pivot_of(channel), sum, squares);
  });
}

__global__ void __launch_bounds__(kThreads)
    from_sums_kernel(Images images, const float* sums, const float* squares, Moments moments) {
  if (const unsigned c = thread_number(); c < static_cast<unsigned>(images.padded_channels)) {
    record_moments(moments, c, images.rows(), 0, sums[c], squares[c]);
  }
}

}  // namespace

size_t partial_bytes(const Images& images, int multiprocessors) {
  const Tiling tiling = tile(images, multiprocessors);
  const size_t channels = (packs_channels(images) ? pack_width(images.element) : 1)
                          << tiling.column_bits;
  return tiling.grid.y > 1 ? sizeof(float2) * tiling.grid.x * tiling.grid.y * channels : 0;
}

size_t ticket_bytes(int multiprocessors) {
  return sizeof(unsigned) * multiprocessors * kMostTilesAMultiprocessor;
}

cudaError_t statistics(const Images& images, const void* x, const Moments& moments,
                       const Reduction& reduction, Queue queue) {
  const Tiling tiling = tile(images, queue.multiprocessors);
  return with_layout(images, [&](auto layout) {
    return launch(statistics_kernel<decltype(layout)>, tiling.grid, tiling.threads, queue, images,
                  tiling, x, moments, reduction);
  });
}

cudaError_t statistics_from_sums(const Images& images, const float* sums, const float* squares,
                                 const Moments& moments, Queue queue) {
  return launch_over(images.padded_channels, from_sums_kernel, queue, images, sums, squares,
                     moments);
}

}  // namespace cnnbench::kernels::cuda
