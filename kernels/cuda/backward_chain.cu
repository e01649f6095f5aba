#include "kernels/cuda/channel_sums.cuh"

namespace cnnbench::kernels::cuda {
namespace {

template <class L>
struct Fetched {
  typename L::Packed dy, second_dy, y, x;
  unsigned gate;
};

template <class L>
CNNBENCH_DEVICE Fetched<L> fetch(const GatedGradient& source, const void* x, unsigned pack) {
  const auto optional = [&](const void* array) {
    return array != nullptr ? L::load_pack(array, pack) : typename L::Packed{};
  };
  return {L::load_pack(source.dy, pack), optional(source.second_dy), optional(source.y),
          optional(x), source.gate != nullptr ? source.gate[pack] : 0xFFU};
}

template <class L>
CNNBENCH_DEVICE Floats<L::kWidth> gated(const GatedGradient& source, const Fetched<L>& fetched) {
  auto g = widen(fetched.dy);
  const auto second = widen(fetched.second_dy);
  CNNBENCH_UNROLL
  for (int i = 0; i < L::kWidth; ++i) {
    g[i] = (fetched.gate >> i & 1) != 0 ? g[i] + second[i] : 0;
  }
  if (source.y == nullptr) {
    return g;
  }
  const auto y = widen(fetched.y);
  const float ceiling = source.function == Function::kRelu6 ? 6.0F : INFINITY;
  CNNBENCH_UNROLL
  for (int i = 0; i < L::kWidth; ++i) {
    const float rectified = y[i] > 0 && y[i] < ceiling ? g[i] : 0;
    g[i] = source.function == Function::kSigmoid ? g[i] * y[i] * (1 - y[i]) : rectified;
  }
  return g;
}

template <class L>
__global__ void __launch_bounds__(kTileThreads)
    sums_kernel(BackwardChain a, Tiling tiling, Reduction reduction) {
  ColumnSums<L> sums;
  if (tiling.column() < tiling.columns) {
    const auto mean = load_column<L>(a.mean, tiling.column(), 0);
    for_each_row<L, 2>(
        tiling, Walk::kUp, [&](unsigned pack) { return fetch<L>(a.source, a.x, pack); },
        [&](unsigned pack, const Fetched<L>& fetched) {
          const auto g = gated<L>(a.source, fetched);
          const auto x = widen(fetched.x);
          if (a.g != nullptr) {
            store(a.g, pack, narrow<typename L::Type>(g));
          }
          CNNBENCH_UNROLL
          for (int i = 0; i < L::kWidth; ++i) {
            sums.first[L::channel(i)] += g[i];
            sums.second[L::channel(i)] += g[i] * (x[i] - mean[L::channel(i)]);
          }
        });
  }
  if (a.dshift == nullptr) {
    return;
  }
  finish_channels(tiling, reduction, sums, [&](unsigned channel, float sum, float product) {
    a.dshift[channel] = sum;
    if (a.dgamma != nullptr) {
      a.dgamma[channel] = product * rsqrtf(a.variance[channel] + a.epsilon);
    }
  });
}

template <class L>
__global__ void __launch_bounds__(kTileThreads) normalize_kernel(BackwardChain a, Tiling tiling) {
  const unsigned column = tiling.column();
  if (column >= tiling.columns) {
    return;
  }
  const auto mean = load_column<L>(a.mean, column, 0);
  const auto variance = load_column<L>(a.variance, column, 1);
  auto scale = load_column<L>(a.gamma, column, 1);
  auto offset = load_column<L>(a.dshift, column, 0);
  auto tilt = load_column<L>(a.dgamma, column, 0);
  const float share = 1.0F / a.images.rows();
  CNNBENCH_UNROLL
  for (int k = 0; k < L::kChannels; ++k) {
    const float inverse_deviation = rsqrtf(variance[k] + a.epsilon);
    scale[k] *= inverse_deviation;
    offset[k] *= share;
    tilt[k] *= share * inverse_deviation;
  }
  for_each_row<L, 2>(
      tiling, Walk::kDown, [&](unsigned pack) { return fetch<L>(a.source, a.x, pack); },
      [&](unsigned pack, const Fetched<L>& fetched) {
        auto g = gated<L>(a.source, fetched);
        const auto x = widen(fetched.x);
        CNNBENCH_UNROLL
        for (int i = 0; i < L::kWidth; ++i) {
          const int k = L::channel(i);
          g[i] = scale[k] * (g[i] - offset[k] - (x[i] - mean[k]) * tilt[k]);
        }
        store(a.dx, pack, narrow<typename L::Type>(g));
      });
}

}  // namespace

cudaError_t backward_sums(const BackwardChain& chain, const Reduction& reduction, Queue queue) {
  const Tiling tiling = tile(chain.images, queue.multiprocessors);
  return with_layout(chain.images, [&](auto layout) {
    return launch(sums_kernel<decltype(layout)>, tiling.grid, tiling.threads, queue, chain, tiling,
                  reduction);
  });
}

cudaError_t backward_normalize(const BackwardChain& chain, Queue queue) {
  const Tiling tiling = tile(chain.images, queue.multiprocessors);
  return with_layout(chain.images, [&](auto layout) {
    return launch(normalize_kernel<decltype(layout)>, tiling.grid, tiling.threads, queue, chain,
                  tiling);
  });
}

}  // namespace cnnbench::kernels::cuda
