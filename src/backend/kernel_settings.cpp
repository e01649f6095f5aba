#include "backend/kernel_settings.h"

#include <algorithm>

#include "kernels/random.h"

namespace cnnbench {

std::vector<ChannelRange> channel_ranges(const Plan& plan, const op::Gather& gather,
                                         int64_t padded_channels) {
  std::vector<ChannelRange> ranges;
  int done = 0;
  const auto add = [&](TensorId x, int64_t end, int64_t offset) {
    if (end > done) {
      ranges.push_back({x, done, static_cast<int>(end), static_cast<int>(offset)});
      done = static_cast<int>(end);
    }
  };
  for (const auto& [x, offset] : gather.parts) {
    add(kNoTensor, offset, 0);
    add(x, std::min(offset + plan.dims(x).c, plan.dims(gather.y).c), offset);
  }
  add(kNoTensor, padded_channels, 0);
  return ranges;
}

kernels::ByteImages kernel_images(const Training& training, const uint8_t* bytes,
                                  const uint8_t* labels) {
  const ImageSet& set = *training.input.images;
  const auto [mean, deviation] =
      training.input.images_normalisation.value_or(Normalisation::alike(set.mean, set.deviation));
  const auto stride = static_cast<uint64_t>(training.global_batch_size());
  // A resumed run may have another batch size, and then `first` may wrap around.
  return {
      bytes,
      labels,
      static_cast<uint32_t>(set.count()),
      {mean[0], mean[1], mean[2]},
      {deviation[0], deviation[1], deviation[2]},
      training.start.images + training.replica * training.batch_size - training.start.step * stride,
      stride};
}

kernels::ByteImages kernel_stream(const Plan& plan, const uint8_t* bytes, uint32_t batches) {
  const auto [mean, deviation] = plan.training.input.host_normalisation();
  return {bytes,
          nullptr,
          batches,
          {mean[0], mean[1], mean[2]},
          {deviation[0], deviation[1], deviation[2]},
          0,
          batch_layout(plan).bytes()};
}

std::vector<uint8_t> placeholder_batch(const Plan& plan) {
  const BatchLayout layout = batch_layout(plan);
  std::vector<uint8_t> bytes(layout.bytes());
  for (size_t i = layout.first_image(); i < bytes.size(); ++i) {
    bytes[i] = static_cast<uint8_t>(kernels::random_bits(plan.training.seed, i));
  }
  return bytes;
}

kernels::PoolWindow kernel_window(const op::PoolWindow& window) {
  return {window.pooling == Pooling::kMax,
          window.kernel.height,
          window.kernel.width,
          window.stride.height,
          window.stride.width,
          window.padding.top,
          window.padding.left};
}

kernels::LrnRule kernel_rule(const layer::Lrn& lrn) {
  return {lrn.radius, static_cast<float>(lrn.bias), static_cast<float>(lrn.alpha),
          static_cast<float>(lrn.beta)};
}

kernels::UpdateRule kernel_rule(const Optimizer& optimizer) {
  const OptimizerSettings& settings = optimizer.settings;
  const auto rule = [&](kernels::Method method, double first, double second, double epsilon) {
    return kernels::UpdateRule{method,
                               static_cast<float>(settings.weight_decay),
                               static_cast<float>(settings.gradient_clip.value_or(INFINITY)),
                               static_cast<float>(first),
                               static_cast<float>(1 - first),
                               static_cast<float>(second),
                               static_cast<float>(1 - second),
                               static_cast<float>(epsilon)};
  };
  switch (optimizer.method) {
    case UpdateMethod::kMomentum:
      return rule(kernels::Method::kMomentum, settings.momentum, 0, 0);
    case UpdateMethod::kRmsProp:
      return rule(kernels::Method::kRmsProp, settings.rmsprop_momentum, settings.rmsprop_decay,
                  settings.rmsprop_epsilon);
    case UpdateMethod::kAdam:
      return rule(kernels::Method::kAdam, settings.adam_beta1, settings.adam_beta2,
                  settings.adam_epsilon);
    case UpdateMethod::kSgd:
      break;
  }
  return rule(kernels::Method::kSgd, 0, 0, 0);
}

}  // namespace cnnbench
