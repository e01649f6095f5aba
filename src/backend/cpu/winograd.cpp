#include <omp.h>

#include "backend/cpu/program.h"

namespace cnnbench::cpu {

// The transforms cost more than they save on few channels, or on few pixels for each weight.
bool suits_winograd(const Program& program, const op::Convolution& s) {
  const Dims& w = program.plan.dims(s.w);
  const Dims& y = program.plan.dims(s.y);
  return program.plan.training.precision == Precision::kFp32 && w.h == 3 && w.w == 3 &&
         s.stride == Extent{} && s.dilation == Extent{} && s.groups == 1 &&
         std::min(w.n, w.c) >= 32 && std::min(y.h, y.w) >= 6 && y.rows() >= 128;
}

void describe_winograd(Program& program, const ConvolutionChain& chain) {
  using kernels::cpu::Winograd;
  const op::Convolution& s = *chain.convolution;
  const bool is_turned = s.pass == Pass::kDgrad;
  const TensorId from = is_turned ? s.y : s.x;
  const TensorId to = s.pass == Pass::kWgrad ? s.y : chain.result();
  MemoryMap& map = program.map;
  Winograd arguments{.pass = static_cast<Winograd::Pass>(s.pass),
                     .in = program.images(from),
                     .out = program.images(to),
                     .top = is_turned ? 2 - s.padding.top : s.padding.top,
                     .left = is_turned ? 2 - s.padding.left : s.padding.left,
                     .threads = omp_get_max_threads(),
                     .rectifies = chain.relu != nullptr,
                     .x = map.floats(from),
                     .w = map.floats(s.w),
                     .y = map.floats(to),
                     .bias = map.floats(chain.bias != nullptr ? chain.bias->bias : kNoTensor)};
  arguments.scratch =
      map.at<float>(map.workspace(program.kernels.winograd_scratch_bytes(arguments)));
  map.fused_op().engine = "cnnbench Winograd";
  program.add_kernel(program.kernels.winograd, arguments);
}

}  // namespace cnnbench::cpu
