#include <algorithm>
#include <cmath>

#include "backend/reference/evaluator.h"

namespace cnnbench::reference {

void Evaluator::evaluate(const op::Update& s) {
  const OptimizerSettings& t = plan_.training.optimizer.settings;
  const double rate = plan_.training.rate_at(step_number);
  const double adam_rate = rate * std::sqrt(1 - std::pow(t.adam_beta2, updates_done + 1)) /
                           (1 - std::pow(t.adam_beta1, updates_done + 1));
  const double clip = t.gradient_clip.value_or(INFINITY);
  Values& w = values_[s.parameter];
  double* m = s.first_moment == kNoTensor ? nullptr : values_[s.first_moment].data();
  double* v = s.second_moment == kNoTensor ? nullptr : values_[s.second_moment].data();
  for (size_t i = 0; i < w.size(); ++i) {
    const double decay = s.decays ? t.weight_decay * w[i] : 0;
    const double g = std::clamp(values_[s.gradient][i] + decay, -clip, clip);
    switch (plan_.training.optimizer.method) {
      case UpdateMethod::kSgd:
        w[i] -= rate * g;
        break;
      case UpdateMethod::kMomentum:
        m[i] = t.momentum * m[i] + g;
        w[i] -= rate * (g + t.momentum * m[i]);
        break;
      case UpdateMethod::kRmsProp:
        v[i] = t.rmsprop_decay * v[i] + (1 - t.rmsprop_decay) * g * g;
        m[i] = t.rmsprop_momentum * m[i] + rate * g / std::sqrt(v[i] + t.rmsprop_epsilon);
        w[i] -= m[i];
        break;
      case UpdateMethod::kAdam:
        m[i] = t.adam_beta1 * m[i] + (1 - t.adam_beta1) * g;
        v[i] = t.adam_beta2 * v[i] + (1 - t.adam_beta2) * g * g;
        w[i] -= adam_rate * m[i] / (std::sqrt(v[i]) + t.adam_epsilon);
        break;
    }
  }
}

}  // namespace cnnbench::reference
