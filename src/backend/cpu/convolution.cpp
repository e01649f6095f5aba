#include <cstring>
#include <string_view>

#include "backend/cpu/primitive.h"
#include "error/error.h"

namespace cnnbench::cpu {
namespace {

using Desc = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

Sizes image_sizes(const Dims& dims) {
  return {dims.n, dims.c, dims.h, dims.w};
}

Sizes weight_sizes(const Dims& dims, int groups) {
  return groups == 1 ? image_sizes(dims) : Sizes{groups, dims.n / groups, dims.c, dims.h, dims.w};
}

Desc image_desc(const Storage& storage) {
  const Tag tag =
      storage.c_block == 1 ? Tag::nchw : (storage.c_block == 8 ? Tag::nChw8c : Tag::nChw16c);
  return {image_sizes(storage.dims), onednn_type(storage.type), tag};
}

Desc weight_desc(const Storage& storage, int groups) {
  const bool wide = storage.n_block == 16;
  Tag tag = wide ? Tag::OIhw16i16o : Tag::OIhw8i8o;
  if (groups > 1) {
    tag = storage.n_block == 1 ? Tag::gohwi : (wide ? Tag::Goihw16g : Tag::Goihw8g);
  } else if (storage.c_block != storage.n_block) {
    tag = wide ? Tag::Ohwi16o : Tag::Ohwi8o;
  }
  return {weight_sizes(storage.dims, groups), dnnl::memory::data_type::f32, tag};
}

Desc bias_desc(const Program& program, const ConvolutionChain& chain) {
  return chain.has_bias() ? Desc({program.plan.dims(chain.convolution->y).c},
                                 dnnl::memory::data_type::f32, Tag::a)
                          : Desc();
}

// These activations keep zero at zero, and so the padding of the channels.
std::optional<onednn::Eltwise> eltwise_of(const op::Activate* activate) {
  switch (activate != nullptr ? activate->rule.function : Activation::kIdentity) {
    case Activation::kRelu:
      return onednn::Eltwise{dnnl::algorithm::eltwise_relu};
    case Activation::kRelu6:
      return onednn::Eltwise{dnnl::algorithm::eltwise_clip, 0, 6};
    case Activation::kSilu:
      return onednn::Eltwise{dnnl::algorithm::eltwise_swish, 1};
    default:
      return std::nullopt;
  }
}

// The part of the window that oneDNN is given, with the padding that is left around it.
struct LiveWindow {
  Sizes sizes, offsets;
  Sizes before, after;
};

// Only a wgrad is trimmed, since our own kernel takes the other passes of such a convolution.
LiveWindow live_window(const Plan& plan, const op::Convolution& s) {
  const Dims& w = plan.dims(s.w);
  LiveWindow window{weight_sizes(w, s.groups),
                    {},
                    {s.padding.top, s.padding.left},
                    {s.padding.bottom, s.padding.right}};
  const auto [rows, columns] = live_taps(plan, s);
  const Sizes before{s.padding.top - rows.first * s.dilation.height,
                     s.padding.left - columns.first * s.dilation.width};
  const Sizes after{s.padding.bottom - (w.h - rows.end) * s.dilation.height,
                    s.padding.right - (w.w - columns.end) * s.dilation.width};
  if (s.pass == Pass::kWgrad && s.groups == 1 && s.dilation != Extent{} &&
      int64_t{rows.size()} * columns.size() < w.pixels() &&
      std::min({before[0], before[1], after[0], after[1]}) >= 0) {
    window = {
        {w.n, w.c, rows.size(), columns.size()}, {0, 0, rows.first, columns.first}, before, after};
  }
  return window;
}

dnnl::primitive_desc ask_onednn(const Program& program, const ConvolutionChain& chain,
                                const Desc& x, const Desc& y) {
  const auto algorithm = dnnl::algorithm::convolution_direct;
  const op::Convolution& s = *chain.convolution;
  const auto [sizes, offsets, before, after] = live_window(program.plan, s);
  const Desc w(sizes, onednn::type_of(x), Tag::any);
  const Sizes stride{s.stride.height, s.stride.width};
  const Sizes gaps{sizes.end()[-2] > 1 ? s.dilation.height - 1 : 0,
                   sizes.back() > 1 ? s.dilation.width - 1 : 0};
  auto forward = onednn::describe<dnnl::convolution_forward>(
      engine(), onednn::attributes(chain.add != nullptr, eltwise_of(chain.activate)),
      is_prepared(program.plan, s) ? dnnl::prop_kind::forward_inference
                                   : dnnl::prop_kind::forward_training,
      algorithm, x, w, bias_desc(program, chain), y, stride, gaps, before, after);
  if (s.pass == Pass::kFprop || !forward) {
    return forward;
  }
  if (s.pass == Pass::kDgrad) {
    return onednn::describe_backward<dnnl::convolution_backward_data>(
        engine(), onednn::attributes(), forward, algorithm, x, w, y, stride, gaps, before, after);
  }
  const Desc dw(sizes, dnnl::memory::data_type::f32, Tag::any);
  return onednn::describe_backward<dnnl::convolution_backward_weights>(
      engine(), onednn::attributes(), forward, algorithm, x, dw, y, stride, gaps, before, after);
}

bool is_optimised(const dnnl::primitive_desc& primitive) {
  return primitive && !std::string_view(primitive.impl_info_str()).starts_with("ref");
}

// oneDNN's AMX kernels take only channels-last images. They are several times as fast as any other,
// so they are worth the reorders from and to our layout.
bool uses_amx(const dnnl::primitive_desc& primitive) {
  return primitive &&
         std::string_view(primitive.impl_info_str()).find("amx") != std::string_view::npos;
}

dnnl::primitive_desc in_any_layout(const Program& program, const ConvolutionChain& chain) {
  const auto any = [&](TensorId id) {
    const Storage& storage = program.map.storage(id);
    return Desc(image_sizes(storage.dims), onednn_type(storage.type), Tag::any);
  };
  return ask_onednn(program, chain, any(chain.convolution->x), any(chain.convolution->y));
}

// Uses our layouts if oneDNN has a fast kernel for them, and otherwise lets oneDNN choose.
dnnl::primitive_desc choose_primitive(const Program& program, const ConvolutionChain& chain) {
  const op::Convolution& s = *chain.convolution;
  const Storage& x = program.map.storage(s.x);
  const Storage& y = program.map.storage(s.y);
  // oneDNN's kernels for the weight gradient in bf16 read past an image that is narrower than the
  // stride, and give NaN. Such an image is tiny, so it is widened to fp32.
  if (s.pass == Pass::kWgrad && x.type == DataType::kBfloat16 &&
      (x.dims.w < s.stride.width || x.dims.h < s.stride.height)) {
    const auto wide = [](const Storage& storage) {
      return Desc(image_sizes(storage.dims), dnnl::memory::data_type::f32, Tag::any);
    };
    return ask_onednn(program, chain, wide(x), wide(y));
  }
  dnnl::primitive_desc ours = ask_onednn(program, chain, image_desc(x), image_desc(y));
  dnnl::primitive_desc any = in_any_layout(program, chain);
  return uses_amx(ours) || (is_optimised(ours) && !uses_amx(any)) ? ours : any;
}

// Returns the operands of an fprop that hold its weights and any bias.
std::vector<Operand> declare_parameters(Program& program, const ConvolutionChain& chain,
                                        const dnnl::primitive_desc& primitive) {
  MemoryMap& map = program.map;
  const op::Convolution& s = *chain.convolution;
  Operand w{DNNL_ARG_WEIGHTS, weight_desc(map.storage(s.w), s.groups), {}};
  Operand bias{DNNL_ARG_BIAS, bias_desc(program, chain), {}};
  if (is_prepared(program.plan, s)) {
    const Desc wanted = primitive.query_md(dnnl::query::exec_arg_md, DNNL_ARG_WEIGHTS);
    const auto reorder = [stored = w.stored, wanted](float* packed, void* prepared) {
      dnnl::memory from(stored, engine(), packed);
      dnnl::memory to(wanted, engine(), prepared);
      dnnl::stream stream(engine());
      dnnl::reorder(from, to).execute(stream, from, to);
      stream.wait();
    };
    const PreparedWeights& prepared = declare_prepared(program, chain, wanted.get_size(), reorder);
    w = {DNNL_ARG_WEIGHTS, wanted, prepared.weights};
    bias.buffer = prepared.bias;
  } else {
    w.buffer = map.tensor(s.w);
    bias.buffer = map.tensor(chain.bias != nullptr ? chain.bias->bias : kNoTensor);
  }
  return bias.buffer ? std::vector{w, bias} : std::vector{w};
}

void describe_onednn(Program& program, const ConvolutionChain& chain) {
  MemoryMap& map = program.map;
  const op::Convolution& s = *chain.convolution;
  const dnnl::primitive_desc primitive = choose_primitive(program, chain);
  if (!primitive) {
    fail(Status::kDevice, "oneDNN has no convolution that makes {}",
         program.plan.tensors[s.result()].name);
  }
  const auto images = [&](int argument, TensorId id) {
    return Operand{argument, image_desc(map.storage(id)), map.tensor(id)};
  };
  if (s.pass == Pass::kFprop) {
    std::vector<Operand> inputs = declare_parameters(program, chain, primitive);
    inputs.push_back(images(DNNL_ARG_SRC, s.x));
    const Buffer addend = map.tensor(chain.residual);
    add_primitive(program, primitive, inputs, images(DNNL_ARG_DST, chain.result()), addend);
    return;
  }
  const Operand dy = images(DNNL_ARG_DIFF_DST, s.y);
  Desc w = weight_desc(map.storage(s.w), s.groups);
  const Buffer weights = map.tensor(s.w);
  if (s.pass == Pass::kDgrad) {
    add_primitive(program, primitive, {dy, {DNNL_ARG_WEIGHTS, w, weights}},
                  images(DNNL_ARG_DIFF_SRC, s.x));
    return;
  }
  if (const LiveWindow window = live_window(program.plan, s); !window.offsets.empty()) {
    program.add(
        [dw = map.at(weights), bytes = w.get_size()](StepState&) { std::memset(dw, 0, bytes); });
    w = w.submemory_desc(window.sizes, window.offsets);
  }
  const Operand x = images(DNNL_ARG_SRC, s.x);
  add_primitive(program, primitive, {x, dy}, {DNNL_ARG_DIFF_WEIGHTS, w, weights});
}

void overwrite_residual(Program& program, const ConvolutionChain& chain) {
  const TensorId residual = chain.residual;
  if (residual != kNoTensor && residual != chain.convolution->x &&
      program.plan.tensors[residual].role == Role::kActivation) {
    program.overwrite_if_dead(residual, chain.result());
  }
}

using Describe = void (*)(Program&, const ConvolutionChain&);

Describe choose_kernel(const Program& program, const op::Convolution& s) {
  if (is_dense(program.plan, s)) {
    return suits_direct(program, s) ? describe_direct : describe_dense;
  }
  if (suits_depthwise(program.plan, s, program.kernels.lanes)) {
    return describe_depthwise;
  }
  if (program.plan.training.precision == Precision::kBf16 &&
      uses_amx(in_any_layout(program, {&s}))) {
    return describe_onednn;
  }
  if (suits_winograd(program, s)) {
    return describe_winograd;
  }
  return suits_direct(program, s) ? describe_direct : describe_onednn;
}

}  // namespace

// A residual is not split into phases, so only the direct kernel adds one to a dilated convolution.
bool can_fuse(const Program& program, const ConvolutionChain& chain) {
  const op::Convolution& s = *chain.convolution;
  const Describe kernel = choose_kernel(program, s);
  if (chain.statistics != nullptr || kernel == describe_dense) {
    return false;
  }
  if (kernel == describe_onednn) {
    // oneDNN 2.6 offers a SiLU after narrow groups in bf16, and then fails to generate its code.
    const std::optional<onednn::Eltwise> eltwise = eltwise_of(chain.activate);
    const bool is_safe =
        eltwise && (s.groups == 1 || kernels::is_rectifier(chain.activate->rule.function));
    return (chain.activate == nullptr || is_safe) && is_optimised(choose_primitive(program, chain));
  }
  return chain.add == nullptr || s.dilation == Extent{} || kernel == describe_direct;
}

void describe(Program& program, const ConvolutionChain& chain) {
  overwrite_residual(program, chain);
  choose_kernel(program, *chain.convolution)(program, chain);
}

}  // namespace cnnbench::cpu
