#include "kernels/cuda/positions.cuh"

// These kernels shuffle channels, and pad or crop pixels.
namespace cnnbench::kernels::cuda {
namespace {

template <class P>
__global__ void __launch_bounds__(kThreads)
    shuffle_kernel(Pdl pdl, Images images, Divisor groups, unsigned group_size, const void* x,
                   void* y, Positions outputs) {
  pdl.wait_for_previous_kernel();
  using T = typename P::Type;
  const unsigned index = thread_number();
  if (index >= outputs.count()) {
    return;
  }
  const Position at = outputs[index];
  Floats<P::kWidth> values{};
  CNNBENCH_UNROLL
  for (int i = 0; i < P::kWidth; ++i) {
    if (at.c + i < images.channels) {
      unsigned turn = at.c + i;
      const unsigned group = groups.divide(turn);
      const auto source = static_cast<int>(group * group_size + turn);
      values[i] = load_float<T>(x, pack_at<1>(images, {at.n, at.h, at.w, source}));
    }
  }
  store(y, index, narrow<T>(values));
}

// In NCHW one side may have padded channels that the other lacks.
template <class P>
__global__ void __launch_bounds__(kThreads) pad_kernel(Pdl pdl, Pad<Images> a, Positions outputs) {
  pdl.wait_for_previous_kernel();
  const unsigned index = thread_number();
  if (index >= outputs.count()) {
    return;
  }
  Position at = outputs[index];
  at.h -= a.top;
  at.w -= a.left;
  Pack<typename P::Type, P::kWidth> values{};
  if (at.h >= 0 && at.h < a.in.height && at.w >= 0 && at.w < a.in.width &&
      at.c < a.in.padded_channels) {
    values = load<typename P::Type, P::kWidth>(a.x, pack_at<P::kWidth>(a.in, at));
  }
  store(a.y, index, values);
}

}  // namespace

template <>
cudaError_t run(const Shuffle<Images>& arguments, Queue queue) {
  const Images& images = arguments.images;
  const int groups = arguments.groups;
  return with_packing(images.element, images.channels_last, [&](auto packing) {
    const Positions outputs(images, decltype(packing)::kWidth);
    return launch_over(outputs.count(), shuffle_kernel<decltype(packing)>, queue, images,
                       Divisor(groups), static_cast<unsigned>(images.channels / groups),
                       arguments.x, arguments.y, outputs);
  });
}

template <>
cudaError_t run(const Pad<Images>& arguments, Queue queue) {
  return with_packing(arguments.out.element, arguments.out.channels_last, [&](auto packing) {
    const Positions outputs(arguments.out, decltype(packing)::kWidth);
    return launch_over(outputs.count(), pad_kernel<decltype(packing)>, queue, arguments, outputs);
  });
}

}  // namespace cnnbench::kernels::cuda
