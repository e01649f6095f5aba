#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/batch_norm/persistent.cuh"
#include "kernels/cuda/moments.cuh"
#include "kernels/cuda/scaling.cuh"

namespace cnnbench::kernels::cuda {
namespace {

// Writes y for this thread's rows, whose inputs come from read_x(spot).
template <class L, class ReadX>
CNNBENCH_DEVICE void write_outputs(const ForwardChain& a, const Tiling& tiling, Scaling<L> s,
                                   const ReadX& read_x) {
  const Scaling<L> r = load_scaling<L>(a.residual_norm, tiling.column());
  add_to(s.shift, r.shift);
  struct Inputs {
    typename L::Packed x, residual;
  };
  const auto fetch = [&](PackIndex at) {
    return Inputs{read_x(at), L::read_or_zeros(a.residual, at)};
  };
  for_each_row<L, 4>(tiling, Walk::kDown, fetch, [&](PackIndex at, const Inputs& inputs) {
    auto values = s.apply(widen(inputs.x));
    if (a.residual) {
      const auto residual = widen(inputs.residual);
      CNNBENCH_UNROLL
      for (int i = 0; i < L::kWidth; ++i) {
        values[i] += (residual[i] - r.mean[L::channel(i)]) * r.scale[L::channel(i)];
      }
    }
    rectify(a.function, values);
    const auto y = narrow<typename L::Type>(values);
    L::write(a.y, at, y);
    if (a.relu_mask != nullptr) {
      a.relu_mask[at.pack] = relu_mask_of<L>(a.function, y);
    }
  });
}

template <class L>
__global__ void __launch_bounds__(kTileThreads, 1)
    forward_kernel(Pdl pdl, ForwardChain a, Tiling tiling) {
  pdl.wait_for_previous_kernel();
  if (tiling.column() < tiling.columns) {
    write_outputs<L>(a, tiling, load_scaling<L>(a.norm, tiling.column()),
                     [&](PackIndex at) { return L::read(a.x, at); });
  }
}

template <class L>
CNNBENCH_DEVICE void normalize_tile(const ForwardChain& a, const Moments& moments,
                                    const Reduction& reduction, const Tiling& tiling) {
  using Cache = RowCache<L, 1>;
  const int own = own_channel<L>(tiling);
  const bool records = own >= 0 && tiling.band() == 0;
  const float pivot = own >= 0 ? pivot_of<L>(a.images, a.x, own) : 0;
  const float gamma = own >= 0 && a.norm.gamma != nullptr ? a.norm.gamma[own] : 1;
  const float shift = own >= 0 ? a.norm.shift[own] : 0;
  const Running running = records ? read_running(moments, own) : Running{};

  GroupSums<L> group(tiling, reduction);
  const float2 sums = group.add(sum_around_pivots<L>(
      a.images, a.x, tiling, Walk::kDown,
      [](PackIndex at, const typename L::Packed& x) { Cache::put(at, 0, x); }));
  const MeanAndVariance now = moments_of(sums, pivot, a.images.rows());
  const ColumnBoard<L, 3> board(tiling,
                                {{now.mean, gamma * rsqrtf(now.variance + a.norm.epsilon), shift}});
  if (records) {
    record_moments(moments, own, a.images.rows(), now, running);
  }
  if (tiling.column() < tiling.columns) {
    write_outputs<L>(a, tiling, {board[0], board[1], board[2]},
                     [](PackIndex at) { return Cache::get(at, 0); });
  }
  group.clear();
}

template <class L>
__global__ void __launch_bounds__(kPersistentThreads, kPersistentBlocksPerSm)
    persistent_forward_kernel(Pdl pdl, ForwardChain a, Moments moments, Reduction reduction,
                              Tiling tiling, unsigned groups) {
  pdl.wait_for_previous_kernel();
  for (; tiling.tile() < tiling.tiles(); tiling.skipped_tiles += groups) {
    normalize_tile<L>(a, moments, reduction, tiling);
  }
}

}  // namespace

size_t relu_mask_bytes(const Images& images) {
  return images.size() / tile_pack_width(images);
}

cudaError_t forward_chain(const ForwardChain& chain, Queue queue) {
  const Tiling tiling = tile(chain.images, queue);
  return with_layout(chain.images, [&](auto layout) {
    return launch(forward_kernel<decltype(layout)>, tiling.grid(), queue, chain, tiling);
  });
}

cudaError_t persistent_forward(const ForwardChain& chain, const Moments& moments,
                               BlockGroups groups, const Reduction& reduction, Queue queue) {
  return with_type(chain.images.element, [&](auto type) {
    return launch_persistent(persistent_forward_kernel<PackedChannels<decltype(type)>>,
                             chain.images, groups, 1, queue, chain, moments, reduction);
  });
}

}  // namespace cnnbench::kernels::cuda
