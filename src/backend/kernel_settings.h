#pragma once

#include "kernels/optimizer.h"
#include "kernels/portable.h"
#include "plan/fusion.h"

// The plan's settings in the kernels' own terms, since kernels know no graph types.
namespace cnnbench {

template <class StepWithFunction>
kernels::Function kernel_function(const StepWithFunction* step) {
  if (step == nullptr) {
    return kernels::Function::kIdentity;
  }
  if (step->function == Activation::kSigmoid) {
    return kernels::Function::kSigmoid;
  }
  return step->function == Activation::kRelu ? kernels::Function::kRelu : kernels::Function::kRelu6;
}

// Channels [first, end) of a Gather's output. They come from `x`, or are zero where it is absent.
struct ChannelRange {
  TensorId x;
  int first, end, offset;
};
std::vector<ChannelRange> channel_ranges(const Plan& plan, const step::Gather& gather,
                                         int64_t padded_channels);

// `bytes` and `labels` are where the device has them.
inline kernels::ByteImages kernel_images(const Training& training, const uint8_t* bytes,
                                         const uint8_t* labels) {
  const ImageSet& set = *training.images;
  return {bytes,
          labels,
          static_cast<uint32_t>(set.count()),
          set.mean,
          set.deviation,
          training.replica,
          training.replicas};
}

kernels::PoolWindow kernel_window(const step::PoolWindow& window);
kernels::LrnRule kernel_rule(const layer::Lrn& lrn);
kernels::UpdateRule kernel_rule(const Training& training);

}  // namespace cnnbench
