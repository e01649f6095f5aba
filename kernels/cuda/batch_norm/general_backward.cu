#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/per_image.cuh"
#include "kernels/cuda/scaling.cuh"

// These kernels are the backward chain with any activation, a gate, or a layer scale.
namespace cnnbench::kernels::cuda {
namespace {

// Calls use(spot, g, x) for this thread's rows.
template <class L, class Use>
CNNBENCH_DEVICE void for_each_general_gradient(const GeneralBackward& a, const Tiling& tiling,
                                               Walk walk, const Use& use) {
  const MaskedGradient& source = a.chain.source;
  const Scaling<L> source_scaling = load_scaling<L>(a.source_norm, tiling.column());
  // Usually the slope follows from x, which is then loaded only once.
  const View x = a.chain.x[0] ? a.chain.x[0] : source.y;
  struct Row {
    typename L::Packed dy, x;
  };
  const auto fetch = [&](PackIndex at) {
    return Row{L::read(source.dy, at), L::read_or_zeros(x, at)};
  };
  for_each_row<L, 2>(tiling, walk, fetch, [&](PackIndex at, const Row& row) {
    auto g = widen(row.dy);
    apply_gate<L>(a.gate, tiling, at, g);
    if (source.second_dy) {
      add_to(g, widen(L::read(source.second_dy, at)));
    }
    if (a.dmeans.values) {
      add_to(g, read_per_image<L>(a.dmeans, tiling, at));
    }
    if (source.relu_mask != nullptr) {
      const unsigned mask = source.relu_mask[at.pack];
      CNNBENCH_UNROLL
      for (int i = 0; i < L::kWidth; ++i) {
        g[i] = (mask >> i & 1) != 0 ? g[i] : 0;
      }
    } else if (source.y) {
      const auto y = source.y.values == x.values ? row.x : L::read(source.y, at);
      take_any_slope(source.function, source_scaling.apply(widen(y)), g);
    }
    use(at, g, widen(row.x));
  });
}

template <class L>
CNNBENCH_DEVICE void write_general_dx(const BackwardChain& a, PackIndex at, Floats<L::kWidth> dx) {
  if (a.addend) {
    add_to(dx, widen(L::read(a.addend, at)));
  }
  L::write(a.norms[0].dx, at, narrow<typename L::Type>(dx));
}

template <class L>
__global__ void __launch_bounds__(kTileThreads / 2)
    general_sums_kernel(Pdl pdl, GeneralBackward a, Tiling tiling, Reduction reduction) {
  pdl.wait_for_previous_kernel();
  using Values = Floats<L::kWidth>;
  const NormGradient& out = a.chain.norms[0];
  const bool is_norm = out.norm.mean != nullptr;
  ColumnSums<L> sums;
  if (tiling.column() < tiling.columns) {
    // These are a batch norm's means, or a layer scale's gammas.
    const auto constants =
        load_column<L>(is_norm ? out.norm.mean : out.norm.gamma, tiling.column(), 0);
    for_each_general_gradient<L>(
        a, tiling, Walk::kUp, [&](PackIndex at, Values g, const Values& x) {
          if (a.chain.g != nullptr) {
            L::write(a.chain.g, at, narrow<typename L::Type>(g));
          }
          CNNBENCH_UNROLL
          for (int i = 0; i < L::kWidth; ++i) {
            sums.add(i, g[i], g[i] * (is_norm ? x[i] - constants[L::channel(i)] : x[i]));
            g[i] *= constants[L::channel(i)];
          }
          if (!is_norm && out.dx != nullptr) {
            write_general_dx<L>(a.chain, at, g);
          }
        });
  }
  if (out.dshift == nullptr && out.dgamma == nullptr) {
    return;
  }
  finish_channels(tiling, reduction, sums, [&](unsigned channel, float2 total) {
    if (out.dshift != nullptr) {
      out.dshift[channel] = total.x;
    }
    if (out.dgamma != nullptr) {
      out.dgamma[channel] =
          total.y * (is_norm ? rsqrtf(out.norm.variance[channel] + out.norm.epsilon) : 1);
    }
  });
}

template <class L>
__global__ void __launch_bounds__(kTileThreads / 2)
    general_normalize_kernel(Pdl pdl, GeneralBackward a, Tiling tiling) {
  pdl.wait_for_previous_kernel();
  using Values = Floats<L::kWidth>;
  if (tiling.column() >= tiling.columns) {
    return;
  }
  const Slopes<L> slopes = load_slopes<L>(a.chain.norms[0], tiling.column(), a.chain.images.rows());
  for_each_general_gradient<L>(a, tiling, Walk::kDown,
                               [&](PackIndex at, const Values& g, const Values& x) {
                                 write_general_dx<L>(a.chain, at, slopes.dx(g, x));
                               });
}

}  // namespace

cudaError_t general_backward_sums(const GeneralBackward& chain, const Reduction& reduction,
                                  Queue queue) {
  const Tiling tiling = tile_in_small_blocks(chain.chain.images, queue);
  return with_layout(chain.chain.images, [&](auto layout) {
    return launch(general_sums_kernel<decltype(layout)>, tiling.grid(), queue, chain, tiling,
                  reduction);
  });
}

cudaError_t general_backward_normalize(const GeneralBackward& chain, Queue queue) {
  const Tiling tiling = tile_in_small_blocks(chain.chain.images, queue);
  return with_layout(chain.chain.images, [&](auto layout) {
    return launch(general_normalize_kernel<decltype(layout)>, tiling.grid(), queue, chain, tiling);
  });
}

}  // namespace cnnbench::kernels::cuda
