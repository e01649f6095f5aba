#pragma once

#include <cmath>

#include "kernels/portable.h"

// A group norm and its gradient each take three stages, on the CPU and on CUDA alike.
//
// 1. One pass over the images finds two sums for each image and channel.
// 2. The functions here combine the sums of each group, and turn them into a `tilt` and a `shift`.
// 3. A second pass writes (x - mean) * tilt + shift, to which the gradient adds dy * gamma * scale.
namespace cnnbench::kernels {

// Each array but gamma, beta and their gradients has `padded_channels` values for each image.
template <class Images>
struct GroupNorm {
  Images images;
  int padded_channels, groups;
  float epsilon;
  void* x;
  const float* gamma;
  const float* beta;
  void* result;  // y, or with dy the gradient of x
  void* dy;
  float* dgamma;
  float* dbeta;
  // The forward pass leaves each group's mean and inverse deviation here for the gradient.
  float* mean;
  float* scale;
  // These are each channel's own mean and variance, or the sums of dy and of dy * (x - mean).
  float* first_sum;
  float* second_sum;
  float* tilt;
  float* shift;
};

template <class Images>
CNNBENCH_PORTABLE void finish_group(const GroupNorm<Images>& a, int64_t image, int group) {
  const int size = a.images.channels / a.groups;
  const int first = group * size;
  const int64_t row = image * a.padded_channels;
  const auto gamma = [&](int c) CNNBENCH_INLINED { return a.gamma != nullptr ? a.gamma[c] : 1; };
  const auto mean_of = [&](const auto& term) CNNBENCH_INLINED {
    float sum = 0;
    for (int c = first; c < first + size; ++c) {
      sum += term(c);
    }
    return sum / static_cast<float>(size);
  };
  if (a.dy == nullptr) {
    const float mean = mean_of([&](int c) CNNBENCH_INLINED { return a.first_sum[row + c]; });
    const float variance = mean_of([&](int c) CNNBENCH_INLINED {
      const float offset = a.first_sum[row + c] - mean;
      return a.second_sum[row + c] + offset * offset;
    });
    const float scale = 1 / sqrtf(variance + a.epsilon);
    for (int c = first; c < first + size; ++c) {
      a.mean[row + c] = mean;
      a.scale[row + c] = scale;
      a.tilt[row + c] = scale * gamma(c);
      a.shift[row + c] = a.beta != nullptr ? a.beta[c] : 0;
    }
  } else {
    const float scale = a.scale[row + first];
    const float share = -scale / static_cast<float>(a.images.pixels());
    const float shift =
        mean_of([&](int c) CNNBENCH_INLINED { return gamma(c) * a.first_sum[row + c]; });
    const float tilt =
        mean_of([&](int c) CNNBENCH_INLINED { return gamma(c) * a.second_sum[row + c]; });
    for (int c = first; c < first + size; ++c) {
      a.tilt[row + c] = tilt * scale * scale * share;
      a.shift[row + c] = shift * share;
    }
  }
  for (int c = a.images.channels; group == 0 && c < a.padded_channels; ++c) {
    a.tilt[row + c] = a.shift[row + c] = 0;
    if (a.dy == nullptr) {
      a.mean[row + c] = a.scale[row + c] = 0;
    }
  }
}

// Writes one channel's dgamma and dbeta.
template <class Images>
CNNBENCH_PORTABLE void finish_channel(const GroupNorm<Images>& a, int channel) {
  float dgamma = 0;
  float dbeta = 0;
  for (int64_t image = 0; image < a.images.count; ++image) {
    const int64_t at = image * a.padded_channels + channel;
    dgamma += a.second_sum[at] * a.scale[at];
    dbeta += a.first_sum[at];
  }
  a.dgamma[channel] = dgamma;
  a.dbeta[channel] = dbeta;
}

}  // namespace cnnbench::kernels
