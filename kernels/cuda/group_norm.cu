#include "kernels/cuda/moments.cuh"
#include "kernels/cuda/per_image.cuh"
#include "kernels/cuda/scaling.cuh"

// These are the stages of kernels/group_norm.h. Each image is tiled by itself.
namespace cnnbench::kernels::cuda {
namespace {

// Calls use(spot in the tensor, x, dy) for this thread's rows. Without dy, that is x again.
template <class L, class Use>
CNNBENCH_DEVICE void for_each_group_row(const GroupNorm<Images>& a, const ImageTiling& images,
                                        Walk walk, const Use& use) {
  struct Row {
    typename L::Packed x, dy;
  };
  const auto fetch = [&](PackIndex own) {
    const PackIndex at = images.in_tensor<L>(own);
    const auto x = L::read(a.x, at);
    return Row{x, a.dy != nullptr ? L::read(a.dy, at) : x};
  };
  for_each_row<L, 4>(images.own(), walk, fetch, [&](PackIndex own, const Row& row) {
    use(images.in_tensor<L>(own), widen(row.x), widen(row.dy));
  });
}

// The forward sums are taken around one of the plane's own values, so that a large mean causes no
// cancellation.
template <class L>
__global__ void __launch_bounds__(kTileThreads / 2, 2)
    group_sums_kernel(Pdl pdl, GroupNorm<Images> a, ImageTiling images, Reduction reduction) {
  pdl.wait_for_previous_kernel();
  const unsigned row = images.image() * a.padded_channels;
  const auto pivot_at = [&](unsigned channel) {
    Position at = pivot_position(a.images, channel);
    at.n = static_cast<int>(images.image());
    return at;
  };
  ColumnSums<L> sums;
  if (const unsigned column = images.own().column(); column < images.own().columns) {
    const auto centre = a.dy != nullptr ? load_column<L>(a.mean + row, column, 0)
                                        : widen(Packing<typename L::Type, L::kChannels>::read(
                                              a.images, a.x, pivot_at(column * L::kChannels)));
    for_each_group_row<L>(a, images, Walk::kUp, [&](PackIndex, const auto& x, const auto& dy) {
      CNNBENCH_UNROLL
      for (int i = 0; i < L::kWidth; ++i) {
        const float difference = x[i] - centre[L::channel(i)];
        const float term = a.dy != nullptr ? dy[i] : difference;
        sums.add(i, term, term * difference);
      }
    });
  }
  images.finish_sums(sums, reduction, [&](unsigned channel, float2 total) {
    if (a.dy == nullptr) {
      const float pivot =
          widen(Packing<typename L::Type, 1>::read(a.images, a.x, pivot_at(channel)))[0];
      const MeanAndVariance moments = moments_of(total, pivot, a.images.pixels());
      total = {moments.mean, moments.variance};
    }
    a.first_sum[row + channel] = total.x;
    a.second_sum[row + channel] = total.y;
  });
}

__global__ void __launch_bounds__(kThreads)
    group_finish_kernel(Pdl pdl, GroupNorm<Images> a, Divisor groups) {
  pdl.wait_for_previous_kernel();
  unsigned image = thread_number();
  const unsigned group = groups.divide(image);
  if (image < static_cast<unsigned>(a.images.count)) {
    finish_group(a, image, static_cast<int>(group));
  }
  if (a.dgamma != nullptr && thread_number() < static_cast<unsigned>(a.padded_channels)) {
    finish_channel(a, static_cast<int>(thread_number()));
  }
}

template <class L>
__global__ void __launch_bounds__(kTileThreads / 2, 2)
    group_write_kernel(Pdl pdl, GroupNorm<Images> a, ImageTiling images) {
  pdl.wait_for_previous_kernel();
  const unsigned column = images.own().column();
  if (column >= images.own().columns || a.result == nullptr) {
    return;
  }
  const auto own = [&](const float* array) {
    return load_column<L>(array + size_t{images.image()} * a.padded_channels, column, 0);
  };
  const Scaling<L> scaling{own(a.mean), own(a.tilt), own(a.shift)};
  auto factors = own(a.scale);
  multiply_by(factors, load_column<L>(a.gamma, column, 1));
  for_each_group_row<L>(a, images, Walk::kDown, [&](PackIndex at, const auto& x, const auto& dy) {
    auto values = scaling.apply(x);
    CNNBENCH_UNROLL
    for (int i = 0; i < L::kWidth; ++i) {
      values[i] += a.dy != nullptr ? dy[i] * factors[L::channel(i)] : 0;
    }
    L::write(a.result, at, narrow<typename L::Type>(values));
  });
}

}  // namespace

cudaError_t group_norm_sums(const GroupNorm<Images>& norm, const Reduction& reduction,
                            Queue queue) {
  const ImageTiling tiling(norm.images, queue.sm_count);
  return with_layout(norm.images, [&](auto layout) {
    return launch(group_sums_kernel<decltype(layout)>, tiling.grid(), queue, norm, tiling,
                  reduction);
  });
}

cudaError_t group_norm_finish(const GroupNorm<Images>& norm, Queue queue) {
  return launch_over(std::max(norm.images.count * norm.groups, norm.padded_channels),
                     group_finish_kernel, queue, norm, Divisor(norm.groups));
}

cudaError_t group_norm_write(const GroupNorm<Images>& norm, Queue queue) {
  const ImageTiling tiling(norm.images, queue.sm_count);
  return with_layout(norm.images, [&](auto layout) {
    return launch(group_write_kernel<decltype(layout)>, tiling.grid(), queue, norm, tiling);
  });
}

}  // namespace cnnbench::kernels::cuda
