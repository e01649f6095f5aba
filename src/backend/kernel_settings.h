#pragma once

#include "data/image_set.h"
#include "kernels/optimizer.h"
#include "kernels/portable.h"
#include "plan/fusion.h"

// These functions translate the plan's settings into the kernels' own types, since kernels know no
// graph types.
namespace cnnbench {

template <class OpWithFunction>
kernels::Function kernel_function(const OpWithFunction* op) {
  if (op != nullptr) {
    switch (op->function) {
      case Activation::kRelu:
        return kernels::Function::kRelu;
      case Activation::kRelu6:
        return kernels::Function::kRelu6;
      case Activation::kSigmoid:
        return kernels::Function::kSigmoid;
    }
  }
  return kernels::Function::kIdentity;
}

// Channels [first, end) of a Gather's output. They come from `x`, or are zero where it is absent.
struct ChannelRange {
  TensorId x;
  int first, end, offset;
};
std::vector<ChannelRange> channel_ranges(const Plan& plan, const op::Gather& gather,
                                         int64_t padded_channels);

// `bytes` and `labels` are the addresses of the data set on the device.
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

kernels::PoolWindow kernel_window(const op::PoolWindow& window);
kernels::LrnRule kernel_rule(const layer::Lrn& lrn);
kernels::UpdateRule kernel_rule(const Training& training);

}  // namespace cnnbench
