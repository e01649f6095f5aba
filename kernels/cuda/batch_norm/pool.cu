#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/pool.cuh"
#include "kernels/cuda/scaling.cuh"

// These kernels fuse a batch norm, a max pool and a ReLU, as in the stem of a ResNet. Neither the
// normalised tensor nor its gradient is ever stored.
namespace cnnbench::kernels::cuda {
namespace {

// A thread's column in these kernels is a pack of channels in NHWC, and one channel in NCHW.
template <class P>
using ColumnOf = Layout<typename P::Type, P::kWidth, (P::kWidth > 1)>;

// A batch norm keeps or reverses the order of a channel's values, by the sign of its scale. So the
// maximum is found among the inputs, and only that one value is normalised.
template <class P>
__global__ void __launch_bounds__(kThreads, 3)
    norm_pool_kernel(Pdl pdl, Pool a, Normalization norm, Function function, void* selected,
                     Positions outputs) {
  pdl.wait_for_previous_kernel();
  using L = ColumnOf<P>;
  const unsigned index = thread_number();
  if (index >= outputs.count()) {
    return;
  }
  const Position at = outputs[index];
  auto signs = load_column<L>(norm.gamma, at.c / P::kWidth, 1);
  CNNBENCH_UNROLL
  for (int i = 0; i < P::kWidth; ++i) {
    signs[i] = signs[i] > 0 ? 1 : (signs[i] < 0 ? -1 : 0);
  }
  const auto x = max_of<P>(a, at, index, [&](int i) { return signs[i]; });
  auto y = load_scaling<L>(norm, at.c / P::kWidth).apply(x);
  rectify(function, y);
  P::write(a.out, a.y, at, narrow<typename P::Type>(y));
  if (selected != nullptr) {
    store(selected, index, narrow<typename P::Type>(x));
  }
}

template <class P>
__global__ void __launch_bounds__(kTileThreads / 2, 2)
    norm_pool_gradient_kernel(Pdl pdl, Pool a, NormGradient gradient, Tiling tiling,
                              Positions inputs) {
  pdl.wait_for_previous_kernel();
  using L = ColumnOf<P>;
  if (tiling.column() >= tiling.columns) {
    return;
  }
  const Slopes<L> slopes = load_slopes<L>(gradient, tiling.column(), a.in.rows());
  for_each_row<L, 4>(
      tiling, Walk::kDown, [&](PackIndex at) { return L::read(a.x, at); },
      [&](PackIndex at, const typename L::Packed& x) {
        Floats<P::kWidth> g{};
        gather_gradients<P>(a, inputs[at.pack], g);
        L::write(gradient.dx, at, narrow<typename P::Type>(slopes.dx(g, widen(x))));
      });
}

}  // namespace

cudaError_t norm_pool_forward(const Pool& pool, const Normalization& norm, Function function,
                              void* selected, Queue queue) {
  return with_packing(pool.out.element, pool.out.channels_last, [&](auto packing) {
    const Positions outputs(pool.out, decltype(packing)::kWidth);
    return launch_over(outputs.count(), norm_pool_kernel<decltype(packing)>, queue, pool, norm,
                       function, selected, outputs);
  });
}

// A gather waits for memory more than a streaming kernel does, so this kernel always uses small
// blocks.
cudaError_t norm_pool_backward(const Pool& pool, const NormGradient& gradient, Queue queue) {
  queue.blocks_per_sm = kBlocksPerSm.back();
  return with_packing(pool.in.element, pool.in.channels_last, [&](auto packing) {
    constexpr int kWidth = decltype(packing)::kWidth;
    const Tiling tiling = tile(pool.in, queue, kWidth);
    return launch(norm_pool_gradient_kernel<decltype(packing)>, tiling.grid(), queue, pool,
                  gradient, tiling, Positions(pool.in, kWidth));
  });
}

}  // namespace cnnbench::kernels::cuda
