#include "kernels/cuda/tiling.cuh"

namespace cnnbench::kernels::cuda {
namespace {

CNNBENCH_DEVICE float relu_ceiling(Function function) {
  return function == Function::kRelu6 ? 6.0F : INFINITY;
}

// Comparisons keep a NaN, which fmaxf would hide. `real` counts the channels that are no padding.
template <class L>
CNNBENCH_DEVICE void activate(Function function, int real, Floats<L::kWidth>& values) {
  if (function == Function::kSigmoid) {
    CNNBENCH_UNROLL
    for (int i = 0; i < L::kWidth; ++i) {
      values[i] = L::channel(i) < real ? __fdividef(1, 1 + __expf(-values[i])) : 0;
    }
  } else if (function != Function::kIdentity) {
    const float ceiling = relu_ceiling(function);
    CNNBENCH_UNROLL
    for (int i = 0; i < L::kWidth; ++i) {
      values[i] = values[i] < 0 ? 0 : (values[i] > ceiling ? ceiling : values[i]);
    }
  }
}

// From the values as they are stored, since rounding can reach either bound.
template <class L>
CNNBENCH_DEVICE uint8_t gate_of(Function function, const typename L::Packed& pack) {
  const auto values = widen(pack);
  const float ceiling = relu_ceiling(function);
  unsigned bits = 0;
  CNNBENCH_UNROLL
  for (int i = 0; i < L::kWidth; ++i) {
    bits |= values[i] > 0 && values[i] < ceiling ? 1U << i : 0;
  }
  return static_cast<uint8_t>(bits);
}

template <class L>
__global__ void __launch_bounds__(kTileThreads) forward_kernel(ForwardChain a, Tiling tiling) {
  const unsigned column = tiling.column();
  if (column >= tiling.columns) {
    return;
  }
  const auto mean = load_column<L>(a.mean, column, 0);
  const auto variance = load_column<L>(a.variance, column, 1);
  const auto shift = load_column<L>(a.shift, column, 0);
  auto scale = load_column<L>(a.gamma, column, 1);
  CNNBENCH_UNROLL
  for (int k = 0; k < L::kChannels; ++k) {
    scale[k] *= a.variance != nullptr ? rsqrtf(variance[k] + a.epsilon) : 1;
  }
  const int real = a.images.channels - static_cast<int>(column) * L::kChannels;

  struct Fetched {
    typename L::Packed x, residual;
  };
  const auto fetch = [&](unsigned pack) {
    return Fetched{L::load_pack(a.x, pack),
                   a.residual != nullptr ? L::load_pack(a.residual, pack) : typename L::Packed{}};
  };
  for_each_row<L, 4>(tiling, Walk::kDown, fetch, [&](unsigned pack, const Fetched& fetched) {
    auto values = widen(fetched.x);
    const auto residual = widen(fetched.residual);
    CNNBENCH_UNROLL
    for (int i = 0; i < L::kWidth; ++i) {
      const int k = L::channel(i);
      values[i] = (values[i] - mean[k]) * scale[k] + shift[k] + residual[i];
    }
    activate<L>(a.function, real, values);
    const auto y = narrow<typename L::Type>(values);
    store(a.y, pack, y);
    if (a.gate != nullptr) {
      a.gate[pack] = gate_of<L>(a.function, y);
    }
  });
}

}  // namespace

size_t gate_bytes(const Images& images) {
  return images.size() / tile_pack_width(images);
}

cudaError_t forward_chain(const ForwardChain& chain, Queue queue) {
  const Tiling tiling = tile(chain.images, queue.multiprocessors);
  return with_layout(chain.images, [&](auto layout) {
    return launch(forward_kernel<decltype(layout)>, tiling.grid, tiling.threads, queue, chain,
                  tiling);
  });
}

}  // namespace cnnbench::kernels::cuda
