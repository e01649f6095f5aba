#include "kernels/cuda/positions.cuh"

// This kernel copies channel ranges, for concatenation, channel padding and their gradients.
namespace cnnbench::kernels::cuda {
namespace {

template <class P>
__global__ void __launch_bounds__(kThreads)
    gather_kernel(Pdl pdl, Gather a, Positions covered_outputs) {
  pdl.wait_for_previous_kernel();
  const unsigned index = thread_number();
  if (index >= covered_outputs.count()) {
    return;
  }
  Position at = covered_outputs[index];
  at.c += a.parts[0].first;
  Pack<typename P::Type, P::kWidth> values{};
  CNNBENCH_UNROLL
  for (int i = 0; i < Gather::kMaxParts; ++i) {
    const Gather::Part& part = a.parts[i];
    if (i < a.part_count && at.c >= part.first && at.c < part.end && part.x) {
      values = P::read(part.in, part.x, {at.n, at.h, at.w, at.c - part.offset});
    }
  }
  P::write(a.out, a.y, at, values);
}

}  // namespace

cudaError_t gather(const Gather& gather, Queue queue) {
  const int width = pack_width(gather.out.element);
  const bool whole_packs =
      gather.out.channels_last &&
      std::all_of(gather.parts, gather.parts + gather.part_count, [&](const Gather::Part& part) {
        return part.first % width == 0 && part.end % width == 0 && part.offset % width == 0;
      });
  Images covered = gather.out;
  covered.padded_channels = gather.parts[gather.part_count - 1].end - gather.parts[0].first;
  return with_packing(covered.element, whole_packs, [&](auto packing) {
    const Positions outputs(covered, decltype(packing)::kWidth);
    return launch_over(outputs.count(), gather_kernel<decltype(packing)>, queue, gather, outputs);
  });
}

}  // namespace cnnbench::kernels::cuda
