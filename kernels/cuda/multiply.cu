#include "kernels/cuda/per_image.cuh"

namespace cnnbench::kernels::cuda {
namespace {

template <class T, int kWidth>
__global__ void __launch_bounds__(kThreads)
    multiply_kernel(Pdl pdl, unsigned packs, const void* a, const void* b, void* y) {
  pdl.wait_for_previous_kernel();
  if (const unsigned index = thread_number(); index < packs) {
    auto values = load_floats<T, kWidth>(a, index);
    multiply_by(values, load_floats<T, kWidth>(b, index));
    store(y, index, narrow<T>(values));
  }
}

template <class L>
__global__ void __launch_bounds__(kTileThreads / 2)
    image_sums_kernel(Pdl pdl, View a, View b, PerImage out, ImageTiling images,
                      Reduction reduction) {
  pdl.wait_for_previous_kernel();
  const Tiling tiling = images.own();
  ColumnSums<L> sums;
  struct Factors {
    typename L::Packed a, b;
  };
  const auto fetch = [&](PackIndex own) {
    const PackIndex at = images.in_tensor<L>(own);
    return Factors{L::read(a, at), L::read_or_zeros(b, at)};
  };
  if (tiling.column() < tiling.columns) {
    for_each_row<L, 4>(tiling, Walk::kDown, fetch, [&](PackIndex, const Factors& factors) {
      auto values = widen(factors.a);
      if (b) {
        multiply_by(values, widen(factors.b));
      }
      CNNBENCH_UNROLL
      for (int i = 0; i < L::kWidth; ++i) {
        sums.add(i, values[i], 0);
      }
    });
  }
  images.write_sums(sums, out, reduction);
}

}  // namespace

template <>
cudaError_t run(const Multiply<Images>& arguments, Queue queue) {
  const Images& images = arguments.images;
  return with_type(images.element, [&](auto type) {
    using T = decltype(type);
    const bool is_packed = images.size() % kPackWidth<T> == 0;
    const unsigned packs = images.size() / (is_packed ? kPackWidth<T> : 1);
    return launch_over(packs, is_packed ? multiply_kernel<T, kPackWidth<T>> : multiply_kernel<T, 1>,
                       queue, packs, arguments.a, arguments.b, arguments.y);
  });
}

size_t image_partial_bytes(const Images& images, int sm_count) {
  const ImageTiling all(images, sm_count);
  const Tiling& tiling = all.of_one_image();
  const size_t channels = (packs_channels(images) ? pack_width(images.element) : 1)
                          << tiling.column_bits;
  return tiling.bands() > 1 ? sizeof(float2) * all.grid().blocks * channels : 0;
}

cudaError_t image_sums(const Images& images, View a, View b, const PerImage& sums,
                       const Reduction& reduction, Queue queue) {
  const ImageTiling tiling(images, queue.sm_count);
  return with_layout(images, [&](auto layout) {
    return launch(image_sums_kernel<decltype(layout)>, tiling.grid(), queue, a, b, sums, tiling,
                  reduction);
  });
}

}  // namespace cnnbench::kernels::cuda
