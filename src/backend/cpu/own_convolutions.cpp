#include <omp.h>

#include "backend/cpu/program.h"
#include "backend/kernel_settings.h"

// This file describes the convolutions that run on our own kernels. The depthwise and Winograd
// kernels know no dilation. But with a stride of one, a dilated convolution is a plain one on each
// phase of the pixels.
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

struct Parameters {
  void* weights;
  kernels::cpu::Epilogue epilogue;
};

// In inference the weights are prepared once. In training they are read in place, or with
// `rearrange` are written to a workspace in each step.
Parameters declare_parameters(Program& program, const ConvolutionChain& chain, size_t bytes = 0,
                              const Rearrange& rearrange = {}) {
  MemoryMap& map = program.map;
  const op::Convolution& s = *chain.convolution;
  Parameters parameters{nullptr,
                        {nullptr, map.read(chain.residual), kernel_function(chain.activate)}};
  if (!is_prepared(program.plan, s)) {
    float* w = map.floats(s.w);
    parameters.weights = rearrange ? map.at(map.workspace(bytes)) : w;
    parameters.epilogue.bias = map.floats(chain.bias != nullptr ? chain.bias->bias : kNoTensor);
    if (rearrange) {
      program.add([=](StepState&) { rearrange(w, parameters.weights); });
    }
    return parameters;
  }
  const PreparedWeights& prepared = declare_prepared(program, chain, bytes, rearrange);
  parameters.weights = map.at(prepared.weights);
  parameters.epilogue.bias = map.at<float>(prepared.bias);
  return parameters;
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
  const Parameters parameters = declare_parameters(program, chain);
  describe_by_phase(program, chain, [&](const Undilated& plain) {
    kernels::cpu::Depthwise arguments{
        .pass = static_cast<ConvolutionPass>(s.pass),
        .in = plain.in,
        .out = plain.out,
        .window = {false, static_cast<int>(w.h), static_cast<int>(w.w), s.stride.height,
                   s.stride.width, plain.top, plain.left},
        .group_channels = static_cast<int>(w.c),
        .threads = omp_get_max_threads(),
        .x = plain.x,
        .w = static_cast<float*>(parameters.weights),
        .y = plain.y,
        .epilogue = parameters.epilogue};
    arguments.scratch = map.at(map.workspace(program.kernels.depthwise_scratch_bytes(arguments)));
    program.add_kernel(program.kernels.depthwise, arguments);
  });
}

// The transforms cost more than they save on few channels, or on few pixels for each weight. Their
// arithmetic is fp32, so in bf16 they must beat a direct kernel that is twice as fast.
bool suits_winograd(const Program& program, const op::Convolution& s) {
  const Dims& w = program.plan.dims(s.w);
  const Images y = by_phase(program.images(s.y), s.dilation);
  const bool is_narrow = program.plan.training.precision != Precision::kFp32;
  return w.h == 3 && w.w == 3 && s.stride == Extent{} && is_plain_by_phase(s) && s.groups == 1 &&
         std::min(w.n, w.c) >= (is_narrow ? 64 : 32) && std::min(y.height, y.width) >= 6 &&
         y.count * y.pixels() >= (is_narrow ? 512 : 128);
}

void describe_winograd(Program& program, const ConvolutionChain& chain) {
  const op::Convolution& s = *chain.convolution;
  const bool is_turned = s.pass == Pass::kDgrad;
  MemoryMap& map = program.map;
  map.fused_op().engine = "cnnbench Winograd";
  describe_by_phase(program, chain, [&](const Undilated& plain) {
    kernels::cpu::Winograd arguments{.pass = static_cast<ConvolutionPass>(s.pass),
                                     .in = is_turned ? plain.out : plain.in,
                                     .out = is_turned ? plain.in : plain.out,
                                     .top = is_turned ? 2 - plain.top : plain.top,
                                     .left = is_turned ? 2 - plain.left : plain.left,
                                     .threads = omp_get_max_threads(),
                                     .x = is_turned ? plain.y : plain.x,
                                     .y = is_turned ? plain.x : plain.y};
    const auto transform = [arguments, kernel = program.kernels.write_winograd_points](
                               float* w, void* points) mutable {
      arguments.w = w;
      arguments.points = static_cast<float*>(points);
      kernel(arguments);
    };
    const bool keeps_points = is_prepared(program.plan, s);
    const auto [weights, epilogue] =
        declare_parameters(program, chain, program.kernels.winograd_point_bytes(arguments),
                           keeps_points ? transform : Rearrange());
    (keeps_points ? arguments.points : arguments.w) = static_cast<float*>(weights);
    arguments.epilogue = epilogue;
    arguments.scratch =
        map.at<float>(map.workspace(program.kernels.winograd_scratch_bytes(arguments)));
    program.add_kernel(program.kernels.winograd, arguments);
  });
}

// A dense layer in training keeps its weights as a matrix. A dgrad is a convolution only if its
// stride is one.
bool suits_direct(const Program& program, const op::Convolution& s) {
  if (s.groups > 1 || program.map.storage(s.x).c_block == 1) {
    return false;
  }
  if (is_dense(program.plan, s)) {
    return is_prepared(program.plan, s);
  }
  return s.pass == Pass::kFprop || (s.pass == Pass::kDgrad && s.stride == Extent{});
}

void describe_direct(Program& program, const ConvolutionChain& chain) {
  const op::Convolution& s = *chain.convolution;
  MemoryMap& map = program.map;
  const auto height = static_cast<int>(program.plan.dims(s.w).h);
  const auto width = static_cast<int>(program.plan.dims(s.w).w);
  const bool is_turned = s.pass == Pass::kDgrad;
  const auto [rows, columns] = live_taps(program.plan, s);
  kernels::cpu::Direct arguments{.in = program.images(s.x),
                                 .out = program.images(s.y),
                                 .window = {false, height, width, s.stride.height, s.stride.width,
                                            s.padding.top, s.padding.left},
                                 .dilation_height = s.dilation.height,
                                 .dilation_width = s.dilation.width,
                                 .live_rows = rows,
                                 .live_columns = columns,
                                 .is_turned = is_turned,
                                 .threads = omp_get_max_threads(),
                                 .x = map.read(is_turned ? s.y : s.x),
                                 .y = map.write(chain.result())};
  if (is_turned) {
    std::swap(arguments.in, arguments.out);
    arguments.window.top = (height - 1) * s.dilation.height - s.padding.top;
    arguments.window.left = (width - 1) * s.dilation.width - s.padding.left;
    arguments.live_rows = {height - rows.end, height - rows.first};
    arguments.live_columns = {width - columns.end, width - columns.first};
  }
  const auto write_panels = [arguments, kernel = program.kernels.write_direct_panels](
                                float* w, void* panels) mutable {
    arguments.w = w;
    arguments.panels = panels;
    kernel(arguments);
  };
  const auto [panels, epilogue] = declare_parameters(
      program, chain, program.kernels.direct_panel_bytes(arguments), write_panels);
  arguments.panels = panels;
  arguments.epilogue = epilogue;
  arguments.scratch = map.at(map.workspace(program.kernels.direct_scratch_bytes(arguments)));
  map.fused_op().engine = "cnnbench direct";
  program.add_kernel(program.kernels.direct, arguments);
}

// A wide dilation on a small image leaves the outer taps nothing but padding.
std::pair<kernels::Span, kernels::Span> live_taps(const Plan& plan, const op::Convolution& s) {
  const auto along = [](int64_t taps, int64_t in, int64_t out, int stride, int dilation,
                        int before) {
    kernels::Span live{0, static_cast<int>(taps)};
    while (live.size() > 1 && (out - 1) * stride + int64_t{live.first} * dilation < before) {
      ++live.first;
    }
    while (live.size() > 1 && int64_t{live.end - 1} * dilation - before >= in) {
      --live.end;
    }
    return live;
  };
  const Dims &x = plan.dims(s.x), &w = plan.dims(s.w), &y = plan.dims(s.y);
  return {along(w.h, x.h, y.h, s.stride.height, s.dilation.height, s.padding.top),
          along(w.w, x.w, y.w, s.stride.width, s.dilation.width, s.padding.left)};
}

}  // namespace cnnbench::cpu
