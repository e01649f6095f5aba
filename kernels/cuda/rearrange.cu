#include "kernels/cuda/positions.cuh"

// These kernels shuffle channels, pad, crop or resample pixels, and move values between the two.
namespace cnnbench::kernels::cuda {
namespace {

// Without this bound, ptxas spills registers for compute capability 10.0 to fit more blocks.
constexpr int kGatherBlocksPerSm = 3;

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

// A thread gathers its own output, so the gradient needs no atomics either.
template <class P>
__global__ void __launch_bounds__(kThreads, kGatherBlocksPerSm)
    resample_kernel(Pdl pdl, Resample<Images> a, Positions outputs) {
  pdl.wait_for_previous_kernel();
  using T = typename P::Type;
  const unsigned index = thread_number();
  if (index >= outputs.count()) {
    return;
  }
  const Position at = outputs[index];
  const int first = a.columns.starts[at.w];
  const int end = at.c < a.in.padded_channels ? a.columns.starts[at.w + 1] : first;
  Floats<P::kWidth> total{};
  for (int i = a.rows.starts[at.h]; i < a.rows.starts[at.h + 1]; ++i) {
    const Tap row = a.rows.taps[i];
    Floats<P::kWidth> sum{};
    for (int j = first; j < end; ++j) {
      const Tap column = a.columns.taps[j];
      const auto values = load_floats<T, P::kWidth>(
          a.x, pack_at<P::kWidth>(a.in, {at.n, row.source, column.source, at.c}));
      add_scaled(sum, values, column.weight);
    }
    add_scaled(total, sum, row.weight);
  }
  store(a.y, index, narrow<T>(total));
}

struct BlockDivisors {
  Divisor height, width;
  // Dividing a deep channel by this gives the channel and the place: the one with the step of one
  // as the remainder.
  Divisor larger_step;
};

CNNBENCH_DEVICE Position source_in_block(const MoveBlocks<Images>& a, const BlockDivisors& by,
                                         Position at) {
  if (a.to_space) {
    unsigned h = at.h;
    unsigned w = at.w;
    const unsigned place = by.height.divide(h) * a.block_width + by.width.divide(w);
    return {at.n, static_cast<int>(h), static_cast<int>(w),
            static_cast<int>(at.c * a.channel_step + place * a.place_step)};
  }
  unsigned slow = at.c;
  const unsigned fast = by.larger_step.divide(slow);
  const bool is_channel_slow = a.channel_step > 1;
  unsigned row = is_channel_slow ? fast : slow;
  const unsigned column = by.width.divide(row);
  return {at.n, static_cast<int>(at.h * a.block_height + row),
          static_cast<int>(at.w * a.block_width + column),
          static_cast<int>(is_channel_slow ? slow : fast)};
}

// In DCR order a pack usually stays whole. Otherwise its values are gathered one by one.
template <class P>
__global__ void __launch_bounds__(kThreads, kGatherBlocksPerSm)
    move_blocks_kernel(Pdl pdl, MoveBlocks<Images> a, BlockDivisors by, Positions outputs) {
  pdl.wait_for_previous_kernel();
  using T = typename P::Type;
  const unsigned index = thread_number();
  if (index >= outputs.count()) {
    return;
  }
  const Position at = outputs[index];
  if (a.channel_step == 1 && a.place_step % P::kWidth == 0 && at.c < a.out.channels) {
    store(a.y, index,
          load<T, P::kWidth>(a.x, pack_at<P::kWidth>(a.in, source_in_block(a, by, at))));
    return;
  }
  Floats<P::kWidth> values{};
  CNNBENCH_UNROLL
  for (int i = 0; i < P::kWidth; ++i) {
    if (at.c + i < a.out.channels) {
      const Position source = source_in_block(a, by, {at.n, at.h, at.w, at.c + i});
      values[i] = load_float<T>(a.x, pack_at<1>(a.in, source));
    }
  }
  store(a.y, index, narrow<T>(values));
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

template <>
cudaError_t run(const Resample<Images>& arguments, Queue queue) {
  return with_packing(arguments.out.element, arguments.out.channels_last, [&](auto packing) {
    const Positions outputs(arguments.out, decltype(packing)::kWidth);
    return launch_over(outputs.count(), resample_kernel<decltype(packing)>, queue, arguments,
                       outputs);
  });
}

template <>
cudaError_t run(const MoveBlocks<Images>& arguments, Queue queue) {
  const BlockDivisors by{Divisor(arguments.block_height), Divisor(arguments.block_width),
                         Divisor(std::max(arguments.channel_step, arguments.place_step))};
  return with_packing(arguments.out.element, arguments.out.channels_last, [&](auto packing) {
    const Positions outputs(arguments.out, decltype(packing)::kWidth);
    return launch_over(outputs.count(), move_blocks_kernel<decltype(packing)>, queue, arguments, by,
                       outputs);
  });
}

}  // namespace cnnbench::kernels::cuda
