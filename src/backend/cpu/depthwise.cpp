#include <omp.h>

#include "backend/cpu/program.h"

namespace cnnbench::cpu {

// oneDNN has no fast wgrad for a depthwise kernel wider than three, and in our layout no fast
// kernel at all for groups narrower than a vector.
bool suits_depthwise(const Plan& plan, const op::Convolution& s, int lanes) {
  const Dims& w = plan.dims(s.w);
  const bool has_kernel = w.c == 1 ? w.w == 3 || w.w == 5 || w.w == 7 : w.w == 3;
  return s.groups > 1 && w.n == s.groups * w.c && lanes % w.c == 0 && w.c < lanes && has_kernel &&
         w.h <= kernels::cpu::Depthwise::kMaxKernel && s.dilation == Extent{} &&
         s.stride.height == s.stride.width && s.stride.width <= 2;
}

void describe_depthwise(Program& program, const ConvolutionChain& chain) {
  const op::Convolution& s = *chain.convolution;
  const Dims& w = program.plan.dims(s.w);
  MemoryMap& map = program.map;
  kernels::cpu::Depthwise arguments{
      .pass = static_cast<kernels::cpu::ConvolutionPass>(s.pass),
      .in = program.images(s.x),
      .out = program.images(s.y),
      .window = {false, static_cast<int>(w.h), static_cast<int>(w.w), s.stride.height,
                 s.stride.width, s.padding.top, s.padding.left},
      .group_channels = static_cast<int>(w.c),
      .threads = omp_get_max_threads(),
      .rectifies = chain.relu != nullptr,
      .x = map.write(s.x),
      .w = map.floats(s.w),
      .y = map.write(s.pass == Pass::kFprop ? chain.result() : s.y),
      .bias = map.floats(chain.bias != nullptr ? chain.bias->bias : kNoTensor)};
  arguments.scratch = map.at(map.workspace(program.kernels.depthwise_scratch_bytes(arguments)));
  map.fused_op().engine = "cnnbench depthwise";
  program.add_kernel(program.kernels.depthwise, arguments);
}

}  // namespace cnnbench::cpu
