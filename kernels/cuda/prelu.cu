#include "kernels/cuda/channel_sums.cuh"

namespace cnnbench::kernels::cuda {
namespace {

// With one slope for all channels, the tensor is taken as one long channel, its padding included.
Images prelu_images(const Prelu<Images>& a) {
  const Images& own = a.images;
  return a.is_shared ? Images{own.element, false, 1, 1, static_cast<int>(own.size()), 1, 1} : own;
}

template <class L>
__global__ void __launch_bounds__(kTileThreads / 2, 2)
    prelu_kernel(Pdl pdl, Prelu<Images> a, Tiling tiling, Reduction reduction) {
  pdl.wait_for_previous_kernel();
  struct Row {
    typename L::Packed x, g;
  };
  ColumnSums<L> sums;
  if (tiling.column() < tiling.columns) {
    const auto slopes = load_column<L>(a.slope, tiling.column(), 0);
    const auto fetch = [&](PackIndex at) {
      const auto x = L::read(a.x, at);
      return Row{x, a.dy != nullptr ? L::read(a.dy, at) : x};
    };
    for_each_row<L, 4>(tiling, Walk::kDown, fetch, [&](PackIndex at, const Row& row) {
      const auto x = widen(row.x);
      auto g = widen(row.g);
      CNNBENCH_UNROLL
      for (int i = 0; i < L::kWidth; ++i) {
        sums.add(i, x[i] > 0 ? 0 : g[i] * x[i], 0);
        g[i] *= x[i] > 0 ? 1 : slopes[L::channel(i)];
      }
      if (a.result != nullptr) {
        L::write(a.result, at, narrow<typename L::Type>(g));
      }
    });
  }
  if (a.dslope != nullptr) {
    finish_channels(tiling, reduction, sums,
                    [&](unsigned channel, float2 total) { a.dslope[channel] = total.x; });
  }
}

}  // namespace

size_t prelu_partial_bytes(const Prelu<Images>& prelu, int sm_count) {
  return partial_bytes(prelu_images(prelu), sm_count);
}

cudaError_t prelu(const Prelu<Images>& prelu, const Reduction& reduction, Queue queue) {
  const Images images = prelu_images(prelu);
  const Tiling tiling = tile_in_small_blocks(images, queue);
  return with_layout(images, [&](auto layout) {
    return launch(prelu_kernel<decltype(layout)>, tiling.grid(), queue, prelu, tiling, reduction);
  });
}

}  // namespace cnnbench::kernels::cuda
