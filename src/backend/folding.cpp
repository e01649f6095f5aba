#include "backend/folding.h"

#include <cmath>

namespace cnnbench {

FoldedParameters fold(const Plan& plan, const ConvolutionChain& chain, TensorStore& tensors) {
  const int64_t filters = plan.dims(chain.convolution->w).n;
  const auto read_or = [&](TensorId id, float absent) {
    return id != kNoTensor ? tensors.read(id) : std::vector<float>(filters, absent);
  };
  FoldedParameters folded{tensors.read(chain.convolution->w),
                          read_or(chain.bias != nullptr ? chain.bias->bias : kNoTensor, 0)};
  if (chain.normalize == nullptr) {
    return folded;
  }
  const op::Normalize& norm = *chain.normalize;
  const std::vector<float> mean = read_or(norm.mean, 0);
  const std::vector<float> variance = read_or(norm.variance, 1);
  const std::vector<float> gamma = read_or(norm.gamma, 1);
  const std::vector<float> beta = read_or(norm.beta, 0);
  const size_t filter_size = folded.weights.size() / filters;
  for (int64_t filter = 0; filter < filters; ++filter) {
    const double scale = gamma[filter] / std::sqrt(variance[filter] + norm.epsilon);
    for (float& weight : std::span(folded.weights).subspan(filter * filter_size, filter_size)) {
      weight = static_cast<float>(weight * scale);
    }
    folded.bias[filter] =
        static_cast<float>((double{folded.bias[filter]} - mean[filter]) * scale + beta[filter]);
  }
  return folded;
}

}  // namespace cnnbench
