#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/batch_norm/persistent.cuh"
#include "kernels/cuda/scaling.cuh"

// These kernels compute the backward pass of a batch norm or a bias. `kNorms` is two where two
// batch norms share one gradient g, and one otherwise.
namespace cnnbench::kernels::cuda {
namespace {

// These are the prefetched values of one row. Few chains have both x and y, or both a second dy and
// an addend. So each pair shares one field to save registers, and those few chains load the other
// value late.
template <class L, int kNorms>
struct Fetched {
  typename L::Packed dy, second_dy_or_addend, x_or_y[kNorms];
  unsigned relu_mask;
};

// Calls use(spot, g, fetched) for this thread's rows.
template <class L, int kNorms, class Use>
CNNBENCH_DEVICE void for_each_gradient(const BackwardChain& a, const Tiling& tiling, Walk walk,
                                       View addend, const Use& use) {
  using Row = Fetched<L, kNorms>;
  const MaskedGradient& source = a.source;
  const View x_or_y = a.x[0] ? a.x[0] : source.y;
  const View second = source.second_dy ? source.second_dy : addend;
  const auto fetch = [&](PackIndex at) {
    Row row{L::read(source.dy, at),
            L::read_or_zeros(second, at),
            {L::read_or_zeros(x_or_y, at)},
            source.relu_mask != nullptr ? source.relu_mask[at.pack] : 0xFFU};
    if constexpr (kNorms == 2) {
      row.x_or_y[1] = L::read(a.x[1], at);
    }
    return row;
  };
  for_each_row<L, 4 / kNorms>(tiling, walk, fetch, [&](PackIndex at, const Row& row) {
    auto g = widen(row.dy);
    if (source.second_dy) {
      add_to(g, widen(row.second_dy_or_addend));
    }
    CNNBENCH_UNROLL
    for (int i = 0; i < L::kWidth; ++i) {
      g[i] = (row.relu_mask >> i & 1) != 0 ? g[i] : 0;
    }
    if (source.y) {
      take_slope(source.function, widen(a.x[0] ? L::read(source.y, at) : row.x_or_y[0]), g);
    }
    use(at, g, row);
  });
}

// For each norm, sums g and g times the centred x. Calls keep(spot, g, fetched) for each row.
template <class L, int kNorms, class Keep>
CNNBENCH_DEVICE void sum_gradients(const BackwardChain& a, const Tiling& tiling, Walk walk,
                                   ColumnSums<L> (&sums)[kNorms], const Keep& keep) {
  if (tiling.column() >= tiling.columns) {
    return;
  }
  Floats<L::kChannels> means[kNorms];
  CNNBENCH_UNROLL
  for (int n = 0; n < kNorms; ++n) {
    means[n] = load_column<L>(a.norms[n].norm.mean, tiling.column(), 0);
  }
  const auto add = [&](PackIndex at, const Floats<L::kWidth>& g, const Fetched<L, kNorms>& row) {
    keep(at, g, row);
    CNNBENCH_UNROLL
    for (int n = 0; n < kNorms; ++n) {
      const auto x = widen(row.x_or_y[n]);
      CNNBENCH_UNROLL
      for (int i = 0; i < L::kWidth; ++i) {
        sums[n].add(i, g[i], g[i] * (x[i] - means[n][L::channel(i)]));
      }
    }
  };
  for_each_gradient<L, kNorms>(a, tiling, walk, {}, add);
}

template <class L>
CNNBENCH_DEVICE void write_dx(void* dx, View addend, PackIndex at, Floats<L::kWidth> values,
                              const typename L::Packed& addend_pack) {
  if (addend) {
    add_to(values, widen(addend_pack));
  }
  L::write(dx, at, narrow<typename L::Type>(values));
}

template <class L, int kNorms>
__global__ void __launch_bounds__(kTileThreads, 1)
    sums_kernel(Pdl pdl, BackwardChain a, Tiling tiling, Reduction reduction) {
  pdl.wait_for_previous_kernel();
  ColumnSums<L> sums[kNorms];
  sum_gradients<L>(a, tiling, Walk::kUp, sums,
                   [&](PackIndex at, const Floats<L::kWidth>& g, const Fetched<L, kNorms>&) {
                     if (a.g != nullptr) {
                       L::write(a.g, at, narrow<typename L::Type>(g));
                     }
                   });
  if (a.norms[0].dshift == nullptr) {
    return;
  }
  CNNBENCH_UNROLL
  for (int n = 0; n < kNorms; ++n) {
    if (n > 0) {
      __syncthreads();  // the first reduction has read its shared memory
    }
    const NormGradient& out = a.norms[n];
    finish_channels(tiling, nth_reduction<L>(reduction, tiling, n), sums[n],
                    [&](unsigned channel, float2 total) {
                      out.dshift[channel] = total.x;
                      if (out.dgamma != nullptr) {
                        out.dgamma[channel] =
                            total.y * rsqrtf(out.norm.variance[channel] + out.norm.epsilon);
                      }
                    });
  }
}

template <class L, int kNorms>
__global__ void __launch_bounds__(kTileThreads, 1)
    normalize_kernel(Pdl pdl, BackwardChain a, Tiling tiling) {
  pdl.wait_for_previous_kernel();
  if (tiling.column() >= tiling.columns) {
    return;
  }
  Slopes<L> slopes[kNorms];
  CNNBENCH_UNROLL
  for (int n = 0; n < kNorms; ++n) {
    slopes[n] = load_slopes<L>(a.norms[n], tiling.column(), a.images.rows());
    slopes[n].offset = slopes[0].offset;  // both norms share the mean of g, which saves registers
  }
  const View addend = kNorms == 1 ? a.addend : View{};
  const auto write = [&](PackIndex at, const Floats<L::kWidth>& g, const Fetched<L, kNorms>& row) {
    CNNBENCH_UNROLL
    for (int n = 0; n < kNorms; ++n) {
      write_dx<L>(a.norms[n].dx, addend, at, slopes[n].dx(g, widen(row.x_or_y[n])),
                  a.source.second_dy ? L::read_or_zeros(addend, at) : row.second_dy_or_addend);
    }
  };
  for_each_gradient<L, kNorms>(a, tiling, Walk::kDown, addend, write);
}

// Adds up the sums of batch norm `n` over the block group, and writes its dx from the cached rows.
template <class L, int kNorms>
CNNBENCH_DEVICE void finish_cached(const BackwardChain& a, const Tiling& tiling, int n,
                                   const Reduction& reduction, const ColumnSums<L>& sums) {
  using Cache = RowCache<L, 1 + kNorms>;
  const NormGradient& out = a.norms[n];
  const int own = own_channel<L>(tiling);
  const float mean = own >= 0 ? out.norm.mean[own] : 0;
  const float variance = own >= 0 ? out.norm.variance[own] : 1;
  const float gamma = own >= 0 && out.norm.gamma != nullptr ? out.norm.gamma[own] : 1;

  GroupSums<L> group(tiling, nth_reduction<L>(reduction, tiling, n));
  const float2 total = group.add(sums);
  const float inverse_deviation = rsqrtf(variance + out.norm.epsilon);
  const float dgamma = total.y * inverse_deviation;
  const float share = 1.0F / a.images.rows();
  const ColumnBoard<L, 4> board(tiling, {{mean, gamma * inverse_deviation, total.x * share,
                                          dgamma * (share * inverse_deviation)}});
  if (own >= 0 && tiling.band() == 0) {
    out.dshift[own] = total.x;
    out.dgamma[own] = dgamma;
  }
  if (tiling.column() < tiling.columns) {
    const Slopes<L> slopes{board[0], board[1], board[2], board[3]};
    const View addend = kNorms == 1 ? a.addend : View{};
    for_each_row<L, 4 / kNorms>(
        tiling, Walk::kDown, [&](PackIndex at) { return L::read_or_zeros(addend, at); },
        [&](PackIndex at, const typename L::Packed& addend_pack) {
          const auto g = Cache::get(at, 0);
          if (a.g != nullptr && n == 0) {
            L::write(a.g, at, g);
          }
          write_dx<L>(out.dx, addend, at, slopes.dx(widen(g), widen(Cache::get(at, 1 + n))),
                      addend_pack);
        });
  }
  group.clear();
}

template <class L, int kNorms>
__global__ void __launch_bounds__(kPersistentThreads, kPersistentBlocksPerSm)
    persistent_backward_kernel(Pdl pdl, BackwardChain a, Reduction reduction, Tiling tiling,
                               unsigned groups) {
  pdl.wait_for_previous_kernel();
  using Cache = RowCache<L, 1 + kNorms>;
  for (; tiling.tile() < tiling.tiles(); tiling.skipped_tiles += groups) {
    ColumnSums<L> sums[kNorms];
    sum_gradients<L>(a, tiling, Walk::kDown, sums,
                     [](PackIndex at, const Floats<L::kWidth>& g, const Fetched<L, kNorms>& row) {
                       Cache::put(at, 0, narrow<typename L::Type>(g));
                       CNNBENCH_UNROLL
                       for (int n = 0; n < kNorms; ++n) {
                         Cache::put(at, 1 + n, row.x_or_y[n]);
                       }
                     });
    CNNBENCH_UNROLL
    for (int n = 0; n < kNorms; ++n) {
      finish_cached<L, kNorms>(a, tiling, n, reduction, sums[n]);
    }
  }
}

}  // namespace

cudaError_t backward_sums(const BackwardChain& chain, const Reduction& reduction, Queue queue) {
  const Tiling tiling = tile(chain.images, queue);
  return with_layout(chain.images, [&](auto layout) {
    using L = decltype(layout);
    return launch(chain.x[1] ? sums_kernel<L, 2> : sums_kernel<L, 1>, tiling.grid(), queue, chain,
                  tiling, reduction);
  });
}

cudaError_t backward_normalize(const BackwardChain& chain, Queue queue) {
  const Tiling tiling = tile(chain.images, queue);
  return with_layout(chain.images, [&](auto layout) {
    using L = decltype(layout);
    return launch(chain.x[1] ? normalize_kernel<L, 2> : normalize_kernel<L, 1>, tiling.grid(),
                  queue, chain, tiling);
  });
}

cudaError_t persistent_backward(const BackwardChain& chain, BlockGroups groups,
                                const Reduction& reduction, Queue queue) {
  return with_type(chain.images.element, [&](auto type) {
    using L = PackedChannels<decltype(type)>;
    return launch_persistent(
        chain.x[1] ? persistent_backward_kernel<L, 2> : persistent_backward_kernel<L, 1>,
        chain.images, groups, chain.x[1] ? 3 : 2, queue, chain, reduction);
  });
}

}  // namespace cnnbench::kernels::cuda
