#include <omp.h>

#include "backend/cpu/program.h"

// This file describes the convolutions that run on our own kernels. Those know no dilation. But
// with a stride of one, a dilated convolution is a plain one on each phase of the pixels.
namespace cnnbench::cpu {
namespace {

using kernels::cpu::ConvolutionPass;
using kernels::cpu::Images;

bool is_plain_by_phase(const op::Convolution& s) {
  const auto [height, width] = s.dilation;
  return s.dilation == Extent{} ||
         (s.stride == Extent{} && s.padding.top % height == 0 && s.padding.bottom % height == 0 &&
          s.padding.left % width == 0 && s.padding.right % width == 0);
}

Images by_phase(const Images& images, Extent dilation) {
  return {images.count * dilation.height * dilation.width,
          (images.height - 1) / dilation.height + 1, (images.width - 1) / dilation.width + 1,
          images.channels};
}

// A convolution with no dilation, as the kernels take it.
struct Undilated {
  Images in, out;
  void* x;
  void* y;
  int top, left;
};

// Calls add_kernel(convolution) between the launches that split and join its phases.
void describe_by_phase(Program& program, const ConvolutionChain& chain, const auto& add_kernel) {
  const op::Convolution& s = *chain.convolution;
  std::vector<kernels::cpu::Phases> joins;
  const auto operand = [&](TensorId id) {
    void* values = program.map.write(id);
    if (s.dilation == Extent{}) {
      return values;
    }
    const Images parts = by_phase(program.images(id), s.dilation);
    const Storage& storage = program.map.storage(id);
    const size_t bytes = parts.count * parts.pixels() * storage.padded.c * size_of(storage.type);
    const kernels::cpu::Phases phases{.whole = program.images(id),
                                      .parts = parts,
                                      .dilation_height = s.dilation.height,
                                      .dilation_width = s.dilation.width,
                                      .joins = id == chain.result(),
                                      .whole_values = values,
                                      .part_values = program.map.at(program.map.workspace(bytes))};
    if (phases.joins) {
      joins.push_back(phases);
    } else {
      program.add_kernel(program.kernels.phases, phases);
    }
    return phases.part_values;
  };
  add_kernel(Undilated{.in = by_phase(program.images(s.x), s.dilation),
                       .out = by_phase(program.images(s.y), s.dilation),
                       .x = operand(s.x),
                       .y = operand(s.pass == Pass::kFprop ? chain.result() : s.y),
                       .top = s.padding.top / s.dilation.height,
                       .left = s.padding.left / s.dilation.width});
  for (const kernels::cpu::Phases& phases : joins) {
    program.add_kernel(program.kernels.phases, phases);
  }
}

}  // namespace

// oneDNN has no fast wgrad for a depthwise kernel that is dilated or wider than three, and in our
// layout no fast kernel at all for groups narrower than a vector.
bool suits_depthwise(const Plan& plan, const op::Convolution& s, int lanes) {
  const Dims& w = plan.dims(s.w);
  const bool has_kernel = w.c == 1 ? w.w == 3 || w.w == 5 || w.w == 7 : w.w == 3;
  return s.groups > 1 && w.n == s.groups * w.c && lanes % w.c == 0 && w.c < lanes && has_kernel &&
         w.h <= kernels::cpu::Depthwise::kMaxKernel && is_plain_by_phase(s) &&
         s.dilation.height <= plan.dims(s.x).h && s.dilation.width <= plan.dims(s.x).w &&
         s.stride.height == s.stride.width && s.stride.width <= 2;
}

void describe_depthwise(Program& program, const ConvolutionChain& chain) {
  const op::Convolution& s = *chain.convolution;
  const Dims& w = program.plan.dims(s.w);
  MemoryMap& map = program.map;
  map.fused_op().engine = "cnnbench depthwise";
  describe_by_phase(program, chain, [&](const Undilated& plain) {
    kernels::cpu::Depthwise arguments{
        .pass = static_cast<ConvolutionPass>(s.pass),
        .in = plain.in,
        .out = plain.out,
        .window = {false, static_cast<int>(w.h), static_cast<int>(w.w), s.stride.height,
                   s.stride.width, plain.top, plain.left},
        .group_channels = static_cast<int>(w.c),
        .threads = omp_get_max_threads(),
        .rectifies = chain.relu != nullptr,
        .x = plain.x,
        .w = map.floats(s.w),
        .y = plain.y,
        .bias = map.floats(chain.bias != nullptr ? chain.bias->bias : kNoTensor)};
    arguments.scratch = map.at(map.workspace(program.kernels.depthwise_scratch_bytes(arguments)));
    program.add_kernel(program.kernels.depthwise, arguments);
  });
}

// The transforms cost more than they save on few channels, or on few pixels for each weight.
bool suits_winograd(const Program& program, const op::Convolution& s) {
  const Dims& w = program.plan.dims(s.w);
  const Images y = by_phase(program.images(s.y), s.dilation);
  return program.plan.training.precision == Precision::kFp32 && w.h == 3 && w.w == 3 &&
         s.stride == Extent{} && is_plain_by_phase(s) && s.groups == 1 &&
         std::min(w.n, w.c) >= 32 && std::min(y.height, y.width) >= 6 &&
         y.count * y.pixels() >= 128;
}

void describe_winograd(Program& program, const ConvolutionChain& chain) {
  const op::Convolution& s = *chain.convolution;
  const bool is_turned = s.pass == Pass::kDgrad;
  MemoryMap& map = program.map;
  map.fused_op().engine = "cnnbench Winograd";
  describe_by_phase(program, chain, [&](const Undilated& plain) {
    kernels::cpu::Winograd arguments{
        .pass = static_cast<ConvolutionPass>(s.pass),
        .in = is_turned ? plain.out : plain.in,
        .out = is_turned ? plain.in : plain.out,
        .top = is_turned ? 2 - plain.top : plain.top,
        .left = is_turned ? 2 - plain.left : plain.left,
        .threads = omp_get_max_threads(),
        .rectifies = chain.relu != nullptr,
        .x = static_cast<float*>(is_turned ? plain.y : plain.x),
        .w = map.floats(s.w),
        .y = static_cast<float*>(is_turned ? plain.x : plain.y),
        .bias = map.floats(chain.bias != nullptr ? chain.bias->bias : kNoTensor)};
    arguments.scratch =
        map.at<float>(map.workspace(program.kernels.winograd_scratch_bytes(arguments)));
    program.add_kernel(program.kernels.winograd, arguments);
  });
}

}  // namespace cnnbench::cpu
