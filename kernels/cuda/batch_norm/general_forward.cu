#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/per_image.cuh"
#include "kernels/cuda/scaling.cuh"

// These kernels are the forward chain with any activation, a gate, and the means of its output.
namespace cnnbench::kernels::cuda {
namespace {

// Writes y for this thread's rows, and calls see(values) for each. place(spot) gives the spot in
// the whole tensor.
template <class L, class Place, class See>
CNNBENCH_DEVICE void write_general_outputs(const ForwardChain& a, const PerImage& gate,
                                           const Tiling& tiling, const Place& place,
                                           const See& see) {
  if (tiling.column() >= tiling.columns) {
    return;
  }
  const int real = a.images.channels - static_cast<int>(tiling.column()) * L::kChannels;
  const Scaling<L> scaling = load_scaling<L>(a.norm, tiling.column());
  const Scaling<L> residual_scaling = load_scaling<L>(a.residual_norm, tiling.column());
  struct Inputs {
    typename L::Packed x, residual;
  };
  const auto fetch = [&](PackIndex own) {
    return Inputs{L::read(a.x, place(own)), L::read_or_zeros(a.residual, place(own))};
  };
  for_each_row<L, 2>(tiling, Walk::kDown, fetch, [&](PackIndex own, const Inputs& inputs) {
    const PackIndex at = place(own);
    auto values = scaling.apply(widen(inputs.x));
    apply_gate<L>(gate, tiling, at, values);
    if (a.residual) {
      add_to(values, residual_scaling.apply(widen(inputs.residual)));
    }
    activate<L>(a.function, real, values);
    const auto y = narrow<typename L::Type>(values);
    see(widen(y));
    L::write(a.y, at, y);
    if (a.relu_mask != nullptr) {
      a.relu_mask[at.pack] = relu_mask_of<L>(a.function, y);
    }
  });
}

template <class L>
__global__ void __launch_bounds__(kTileThreads / 2)
    general_forward_kernel(Pdl pdl, ForwardChain a, PerImage gate, Tiling tiling) {
  pdl.wait_for_previous_kernel();
  write_general_outputs<L>(
      a, gate, tiling, [](PackIndex at) { return at; }, [](const Floats<L::kWidth>&) {});
}

template <class L>
__global__ void __launch_bounds__(kTileThreads / 2)
    means_kernel(Pdl pdl, ForwardChain a, PerImage gate, PerImage means, ImageTiling images,
                 Reduction reduction) {
  pdl.wait_for_previous_kernel();
  ColumnSums<L> sums;
  write_general_outputs<L>(
      a, gate, images.own(), [&](PackIndex own) { return images.in_tensor<L>(own); },
      [&](const Floats<L::kWidth>& values) {
        CNNBENCH_UNROLL
        for (int i = 0; i < L::kWidth; ++i) {
          sums.add(i, values[i], 0);
        }
      });
  images.write_sums(sums, means, reduction);
}

}  // namespace

cudaError_t general_forward(const ForwardChain& chain, const PerImage& gate, Queue queue) {
  const Tiling tiling = tile_in_small_blocks(chain.images, queue);
  return with_layout(chain.images, [&](auto layout) {
    return launch(general_forward_kernel<decltype(layout)>, tiling.grid(), queue, chain, gate,
                  tiling);
  });
}

cudaError_t general_forward_with_means(const ForwardChain& chain, const PerImage& gate,
                                       const PerImage& means, const Reduction& reduction,
                                       Queue queue) {
  const ImageTiling tiling(chain.images, queue.sm_count);
  return with_layout(chain.images, [&](auto layout) {
    return launch(means_kernel<decltype(layout)>, tiling.grid(), queue, chain, gate, means, tiling,
                  reduction);
  });
}

}  // namespace cnnbench::kernels::cuda
