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
  return chain.bias == nullptr
             ? Desc()
             : Desc({program.plan.dims(chain.bias->bias).c}, dnnl::memory::data_type::f32, Tag::a);
}

dnnl::primitive_desc ask_onednn(const Program& program, const ConvolutionChain& chain,
                                const Desc& x, const Desc& y) {
  const auto algorithm = dnnl::algorithm::convolution_direct;
  const op::Convolution& s = *chain.convolution;
  const Sizes sizes = weight_sizes(program.plan.dims(s.w), s.groups);
  const Desc w(sizes, onednn::type_of(x), Tag::any);
  const Sizes stride{s.stride.height, s.stride.width};
  const Sizes gaps{s.dilation.height - 1, s.dilation.width - 1};
  const Sizes before{s.padding.top, s.padding.left};
  const Sizes after{s.padding.bottom, s.padding.right};
  auto forward = onednn::describe<dnnl::convolution_forward>(
      engine(), onednn::attributes(chain.relu != nullptr), dnnl::prop_kind::forward_training,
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
  if (auto direct = ask_onednn(program, chain, image_desc(x), image_desc(y));
      is_optimised(direct)) {
    return direct;
  }
  const auto any = [](const Storage& storage) {
    return Desc(image_sizes(storage.dims), onednn_type(storage.type), Tag::any);
  };
  return ask_onednn(program, chain, any(x), any(y));
}

}  // namespace

void describe(Program& program, const ConvolutionChain& chain) {
  const op::Convolution& s = *chain.convolution;
  if (is_dense(program.plan, s)) {
    describe_dense(program, s);
    return;
  }
  if (suits_depthwise(program.plan, s, program.kernels.lanes)) {
    describe_depthwise(program, chain);
    return;
  }
  if (suits_winograd(program, s)) {
    describe_winograd(program, chain);
    return;
  }
  const dnnl::primitive_desc primitive = choose_primitive(program, chain);
  if (!primitive) {
    fail(Status::kDevice, "oneDNN has no convolution that makes {}",
         program.plan.tensors[s.result()].name);
  }
  const Desc x = image_desc(program.map.storage(s.x));
  const Desc w = weight_desc(program.map.storage(s.w), s.groups);
  const Desc y = image_desc(program.map.storage(s.y));
  if (s.pass == Pass::kFprop) {
    std::vector<Operand> inputs{{DNNL_ARG_SRC, s.x, x}, {DNNL_ARG_WEIGHTS, s.w, w}};
    if (chain.bias != nullptr) {
      inputs.push_back({DNNL_ARG_BIAS, chain.bias->bias, bias_desc(program, chain)});
    }
    add_primitive(program, primitive, inputs, {DNNL_ARG_DST, chain.result(), y});
  } else if (s.pass == Pass::kDgrad) {
    add_primitive(program, primitive, {{DNNL_ARG_DIFF_DST, s.y, y}, {DNNL_ARG_WEIGHTS, s.w, w}},
                  {DNNL_ARG_DIFF_SRC, s.x, x});
  } else {
    add_primitive(program, primitive, {{DNNL_ARG_SRC, s.x, x}, {DNNL_ARG_DIFF_DST, s.y, y}},
                  {DNNL_ARG_DIFF_WEIGHTS, s.w, w});
  }
}

}  // namespace cnnbench::cpu
