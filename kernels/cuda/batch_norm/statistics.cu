#include "kernels/cuda/moments.cuh"

namespace cnnbench::kernels::cuda {
namespace {

template <class L>
__global__ void __launch_bounds__(kTileThreads, 1)
    statistics_kernel(Pdl pdl, Images images, Tiling tiling, View x, Moments moments,
                      Reduction reduction) {
  pdl.wait_for_previous_kernel();
  const int own = own_channel<L>(tiling);
  const float pivot = own >= 0 ? pivot_of<L>(images, x, own) : 0;
  const Running running = own >= 0 ? read_running(moments, own) : Running{};
  const auto sums = sum_around_pivots<L>(images, x, tiling, Walk::kUp,
                                         [](PackIndex, const typename L::Packed&) {});
  finish_channels(tiling, reduction, sums, [&](unsigned channel, float2 total) {
    record_moments(moments, channel, images.rows(), moments_of(total, pivot, images.rows()),
                   running);
  });
}

CNNBENCH_DEVICE bool differ_by_rounding(MeanAndVariance a, MeanAndVariance b) {
  constexpr float kRounding = 1e-3F;
  const float mean_square = a.variance + a.mean * a.mean;
  return fabsf(a.mean - b.mean) <= kRounding * sqrtf(mean_square) &&
         fabsf(a.variance - b.variance) <= kRounding * mean_square;
}

__global__ void __launch_bounds__(kThreads)
    from_sums_kernel(Pdl pdl, Images images, const float* sums, const float* squares,
                     Moments moments) {
  pdl.wait_for_previous_kernel();
  if (const unsigned c = thread_number(); c < static_cast<unsigned>(images.padded_channels)) {
    const MeanAndVariance now = moments_of({sums[c], squares[c]}, 0, images.rows());
    const bool is_frozen = moments.control != nullptr && moments.control->frozen != 0;
    if (!is_frozen || !differ_by_rounding(now, {moments.mean[c], moments.variance[c]})) {
      record_moments(moments, c, images.rows(), now, read_running(moments, c));
    }
  }
}

}  // namespace

// The size is enough for two reductions on the largest grid.
size_t partial_bytes(const Images& images, int sm_count) {
  const Tiling tiling = tile(images, Queue{nullptr, sm_count, false, kBlocksPerSm.back()});
  const size_t channels = (packs_channels(images) ? pack_width(images.element) : 1)
                          << tiling.column_bits;
  return tiling.bands() > 1 ? 2 * sizeof(float2) * tiling.grid().blocks * channels : 0;
}

size_t ticket_bytes(int sm_count) {
  return sizeof(unsigned) * sm_count * kMaxTilesPerSm;
}

cudaError_t statistics(const Images& images, View x, const Moments& moments,
                       const Reduction& reduction, Queue queue) {
  const Tiling tiling = tile(images, queue);
  return with_layout(images, [&](auto layout) {
    return launch(statistics_kernel<decltype(layout)>, tiling.grid(), queue, images, tiling, x,
                  moments, reduction);
  });
}

cudaError_t statistics_from_sums(const Images& images, const float* sums, const float* squares,
                                 const Moments& moments, Queue queue) {
  return launch_over(images.padded_channels, from_sums_kernel, queue, images, sums, squares,
                     moments);
}

// CUDA graphs support PDL from CUDA 12.3. Kernels that come from the PTX of an architecture before
// sm_90 lack the wait, so they must not use PDL.
bool supports_pdl() {
  int driver = 0;
  cudaFuncAttributes attributes{};
  return cudaDriverGetVersion(&driver) == cudaSuccess && driver >= 12030 &&
         cudaFuncGetAttributes(&attributes, from_sums_kernel) == cudaSuccess &&
         attributes.ptxVersion >= 90;
}

}  // namespace cnnbench::kernels::cuda
