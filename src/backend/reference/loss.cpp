#include <algorithm>
#include <cmath>

#include "backend/reference/evaluator.h"

namespace cnnbench::reference {

double& Evaluator::start_loss(TensorId loss, TensorId earlier) {
  return fresh(loss)[0] = earlier == kNoTensor ? 0 : values_[earlier][0];
}

void Evaluator::evaluate(const op::Loss& s) {
  const Dims& dims = plan_.dims(s.logits);
  double& loss = start_loss(s.loss, s.earlier);
  Values accuracy(2);
  Values dlogits(dims.size());
  for (int64_t n = 0; n < dims.n; ++n) {
    const std::span<const double> logits(&values_[s.logits][n * dims.c], dims.c);
    const auto label = static_cast<int64_t>(values_[s.labels][n]);
    if (label < 0) {
      continue;
    }
    const double largest = *std::max_element(logits.begin(), logits.end());
    double sum = 0;
    // Ties rank in class order, so that a network whose logits are all equal is not always right.
    int64_t rank = 0;
    for (int64_t c = 0; c < dims.c; ++c) {
      sum += std::exp(logits[c] - largest);
      rank += logits[c] > logits[label] || (logits[c] == logits[label] && c < label) ? 1 : 0;
    }
    loss += (std::log(sum) + largest - logits[label]) / dims.n;
    accuracy[0] += (rank < 1 ? 1.0 : 0.0) / dims.n;
    accuracy[1] += (rank < 5 ? 1.0 : 0.0) / dims.n;
    for (int64_t c = 0; c < dims.c; ++c) {
      const double probability = std::exp(logits[c] - largest) / sum;
      dlogits[n * dims.c + c] = (probability - (c == label ? 1 : 0)) / dims.n;
    }
  }
  if (s.accuracy != kNoTensor) {
    values_[s.accuracy] = accuracy;
  }
  if (s.dlogits != kNoTensor) {
    values_[s.dlogits] = std::move(dlogits);
  }
}

void Evaluator::evaluate(const op::SquaredError& s) {
  const int64_t count = plan_.dims(s.y).size();
  double& loss = start_loss(s.loss, s.earlier);
  Values dy(count);
  for (int64_t i = 0; i < count; ++i) {
    const double error = values_[s.y][i] - values_[s.target][i];
    loss += error * error / count;
    dy[i] = 2 * error / count;
  }
  if (s.dy != kNoTensor) {
    values_[s.dy] = std::move(dy);
  }
}

}  // namespace cnnbench::reference
