#include <algorithm>
#include <cmath>

#include "backend/reference/evaluator.h"
#include "data/image_set.h"
#include "kernels/random.h"
#include "kernels/shuffle.h"

namespace cnnbench::reference {
namespace {

double activate(Activation function, double x) {
  if (function == Activation::kSigmoid) {
    return 1 / (1 + std::exp(-x));
  }
  return std::clamp<double>(x, 0, function == Activation::kRelu6 ? 6 : INFINITY);
}

double slope(Activation function, double y) {
  if (function == Activation::kSigmoid) {
    return y * (1 - y);
  }
  return y > 0 && (function == Activation::kRelu || y < 6) ? 1 : 0;
}

template <class Value>
void set_each(Values& values, const Value& value) {
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = value(i);
  }
}

}  // namespace

void Evaluator::run(const OpKind& action) {
  std::visit([&](const auto& step) { evaluate(step); }, action);
}

void Evaluator::evaluate(const op::Activate& s) {
  set_each(fresh(s.y), [&](size_t i) { return activate(s.function, values_[s.x][i]); });
}

void Evaluator::evaluate(const op::ActivateGradient& s) {
  set_each(fresh(s.dx),
           [&](size_t i) { return values_[s.dy][i] * slope(s.function, values_[s.y][i]); });
}

void Evaluator::evaluate(const op::Add& s) {
  set_each(fresh(s.y), [&](size_t i) { return values_[s.a][i] + values_[s.b][i]; });
}

void Evaluator::evaluate(const op::TiedGradient& s) {
  evaluate(op::Add{s.a, s.b, s.dw});
}

void Evaluator::evaluate(const op::LoadBatch& s) {
  const ImageSet& set = *plan_.training.images;
  const int64_t batch_size = plan_.training.batch_size;
  Values& input = fresh(s.input);
  Values& labels = fresh(s.labels);
  const int64_t lot = step_number * plan_.training.replicas + plan_.training.replica;
  for (int64_t n = 0; n < batch_size; ++n) {
    const int64_t image = kernels::drawn_image(s.key, lot * batch_size + n, set.count());
    labels[n] = set.labels[image];
    for (int64_t i = 0; i < set.image_size(); ++i) {
      const double byte = set.bytes[image * set.image_size() + i];
      input[n * set.image_size() + i] = (byte - set.mean) / set.deviation;
    }
  }
}

void Evaluator::evaluate(const op::Gather& s) {
  const Dims& out = plan_.dims(s.y);
  Values& y = fresh(s.y);
  for (const auto& [x, offset] : s.parts) {
    const int64_t channels = plan_.dims(x).c;
    for (int64_t i = 0; i < plan_.dims(x).size(); ++i) {
      if (const int64_t c = i % channels + offset; c >= 0 && c < out.c) {
        y[i / channels * out.c + c] = values_[x][i];
      }
    }
  }
}

void Evaluator::evaluate(const op::Dropout& s) {
  set_each(fresh(s.mask), [&](size_t i) {
    const auto rate = static_cast<float>(s.rate);
    return kernels::dropout_keeps(s.key, step_number, s.first_element + i, rate) ? 1 : 0;
  });
  set_each(fresh(s.y),
           [&](size_t i) { return values_[s.x][i] * values_[s.mask][i] / (1 - s.rate); });
}

void Evaluator::evaluate(const op::DropoutGradient& s) {
  set_each(fresh(s.dx),
           [&](size_t i) { return values_[s.dy][i] * values_[s.mask][i] / (1 - s.rate); });
}

}  // namespace cnnbench::reference
