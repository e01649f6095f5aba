#pragma once

#include <dnnl.hpp>
#include <optional>

// These wrappers hide the differences between oneDNN 2 and 3. A descriptor is empty if oneDNN has
// no implementation.
namespace cnnbench::cpu::onednn {

constexpr bool kAllowEmpty = true;

template <class Primitive, class... Args>
typename Primitive::primitive_desc describe(const dnnl::engine& engine,
                                            const dnnl::primitive_attr& attributes,
                                            const Args&... args) {
#if DNNL_VERSION_MAJOR >= 3
  return {engine, args..., attributes, kAllowEmpty};
#else
  return {typename Primitive::desc(args...), attributes, engine, kAllowEmpty};
#endif
}

template <class Primitive, class... Args>
typename Primitive::primitive_desc describe_backward(
    const dnnl::engine& engine, const dnnl::primitive_attr& attributes,
    const dnnl::convolution_forward::primitive_desc& forward, const Args&... args) {
#if DNNL_VERSION_MAJOR >= 3
  return {engine, args..., forward, attributes, kAllowEmpty};
#else
  return {typename Primitive::desc(args...), attributes, engine, forward, kAllowEmpty};
#endif
}

inline dnnl::memory::data_type type_of(const dnnl::memory::desc& desc) {
#if DNNL_VERSION_MAJOR >= 3
  return desc.get_data_type();
#else
  return desc.data_type();
#endif
}

// An activation as a post-op.
struct Eltwise {
  dnnl::algorithm algorithm;
  float alpha = 0;
  float beta = 0;
};

// Scratch memory comes from our arena, so that a step allocates nothing. With `sums`, the result is
// added to what its buffer holds, before any activation.
inline dnnl::primitive_attr attributes(bool sums = false, std::optional<Eltwise> eltwise = {}) {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  dnnl::post_ops steps;
  if (sums) {
    steps.append_sum();
  }
  if (eltwise) {
#if DNNL_VERSION_MAJOR >= 3
    steps.append_eltwise(eltwise->algorithm, eltwise->alpha, eltwise->beta);
#else
    steps.append_eltwise(1, eltwise->algorithm, eltwise->alpha, eltwise->beta);
#endif
  }
  result.set_post_ops(steps);
  return result;
}

}  // namespace cnnbench::cpu::onednn
