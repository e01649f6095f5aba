#pragma once

#include "data/image_set.h"
#include "data/streamed_batch.h"
#include "kernels/optimizer.h"
#include "kernels/portable.h"
#include "plan/fusion.h"

// These functions translate the plan's settings into the kernels' own types, since kernels know no
// graph types.
namespace cnnbench {

template <class OpWithFunction>
kernels::Function kernel_function(const OpWithFunction* op) {
  return op != nullptr ? kernels::Function{op->rule.function, static_cast<float>(op->rule.alpha)}
                       : kernels::Function{};
}

// Channels [first, end) of a Gather's output. They come from `x`, or are zero where it is absent.
struct ChannelRange {
  TensorId x;
  int first, end, offset;
};
std::vector<ChannelRange> channel_ranges(const Plan& plan, const op::Gather& gather,
                                         int64_t padded_channels);

inline BatchLayout batch_layout(const Plan& plan) {
  const Dims& dims = plan.dims(plan.input);
  return {dims.n, dims.pixels() * dims.c};
}

// `bytes` and `labels` are the addresses of the data set on the device.
kernels::ByteImages kernel_images(const Training& training, const uint8_t* bytes,
                                  const uint8_t* labels);
// `batches` streamed batches lie one after another at `bytes`.
kernels::ByteImages kernel_stream(const Plan& plan, const uint8_t* bytes, uint32_t batches);

// Returns a batch of noise, for the steps that are taken before the first one is fed.
std::vector<uint8_t> placeholder_batch(const Plan& plan);

kernels::PoolWindow kernel_window(const op::PoolWindow& window);
kernels::LrnRule kernel_rule(const layer::Lrn& lrn);
kernels::UpdateRule kernel_rule(const Optimizer& optimizer);

}  // namespace cnnbench
