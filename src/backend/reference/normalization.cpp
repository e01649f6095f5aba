#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/reference/evaluator.h"

namespace cnnbench::reference {
namespace {

// Calls body(element, channel) for every element.
template <class Body>
void for_each_element(const Dims& dims, const Body& body) {
  for (int64_t first = 0; first < dims.size(); first += dims.c) {
    for (int64_t c = 0; c < dims.c; ++c) {
      body(first + c, c);
    }
  }
}

// The mean over each channel of term(element, channel).
template <class Term>
Values channel_means(const Dims& dims, const Term& term) {
  Values means(dims.c);
  for_each_element(dims, [&](int64_t i, int64_t c) { means[c] += term(i, c); });
  for (double& mean : means) {
    mean /= dims.rows();
  }
  return means;
}

Values deviations(Values variances, double epsilon) {
  for (double& variance : variances) {
    variance = std::sqrt(variance + epsilon);
  }
  return variances;
}

// Calls body(element) for each element within the rule's radius of element i, in channel c.
template <class Body>
void for_each_neighbour(const layer::Lrn& rule, const Dims& dims, int64_t i, int64_t c,
                        const Body& body) {
  const int64_t last = std::min(c + rule.radius, dims.c - 1);
  for (int64_t other = std::max<int64_t>(c - rule.radius, 0); other <= last; ++other) {
    body(i - c + other);
  }
}

Values lrn_denominators(const layer::Lrn& rule, const Dims& dims, const Values& x) {
  Values sums(x.size(), rule.bias);
  for_each_element(dims, [&](int64_t i, int64_t c) {
    for_each_neighbour(rule, dims, i, c, [&](int64_t j) { sums[i] += rule.alpha * x[j] * x[j]; });
  });
  return sums;
}

// A run of values, with a mean of zero and a variance of one.
struct Normalised {
  Normalised(const double* x, int64_t count, double epsilon) : values(x, x + count) {
    const double mean = std::reduce(values.begin(), values.end()) / count;
    std::ranges::for_each(values, [&](double& value) { value -= mean; });
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    deviation = std::sqrt(squares / count + epsilon);
    std::ranges::for_each(values, [&](double& value) { value /= deviation; });
  }

  Values values;
  double deviation;
};

// Calls body(elements, their normalised values) for each group of each image.
template <class Body>
void for_each_group(const op::GroupNorm& s, const Dims& dims, const Values& x, const Body& body) {
  const int64_t size = dims.c / s.groups;
  std::vector<int64_t> elements(dims.pixels() * size);
  Values own(elements.size());
  for (int64_t n = 0; n < dims.n; ++n) {
    for (int64_t first = 0; first < dims.c; first += size) {
      for (int64_t i = 0; i < std::ssize(own); ++i) {
        elements[i] = (n * dims.pixels() + i / size) * dims.c + first + i % size;
        own[i] = x[elements[i]];
      }
      body(elements, Normalised(own.data(), std::ssize(own), s.epsilon));
    }
  }
}

}  // namespace

void Evaluator::evaluate(const op::GroupNorm& s) {
  const Dims& dims = plan_.dims(s.x);
  Values& y = fresh(s.y);
  for_each_group(s, dims, values_[s.x], [&](const auto& elements, const Normalised& normal) {
    for (size_t i = 0; i < elements.size(); ++i) {
      const int64_t c = elements[i] % dims.c;
      y[elements[i]] = s.gamma == kNoTensor
                           ? normal.values[i]
                           : normal.values[i] * values_[s.gamma][c] + values_[s.beta][c];
    }
  });
}

void Evaluator::evaluate(const op::GroupNormGradient& s) {
  const op::GroupNorm& norm = s.forward;
  const Dims& dims = plan_.dims(norm.x);
  const Values gamma = norm.gamma == kNoTensor ? Values(dims.c, 1) : values_[norm.gamma];
  const Values& dy = values_[s.dy];
  Values dx(dims.size());
  Values dgamma(dims.c);
  Values dbeta(dims.c);
  for_each_group(norm, dims, values_[norm.x], [&](const auto& elements, const Normalised& normal) {
    const auto count = static_cast<double>(elements.size());
    double shift = 0;
    double tilt = 0;
    for (size_t i = 0; i < elements.size(); ++i) {
      const int64_t c = elements[i] % dims.c;
      const double g = dy[elements[i]];
      dbeta[c] += g;
      dgamma[c] += g * normal.values[i];
      shift += g * gamma[c] / count;
      tilt += g * gamma[c] * normal.values[i] / count;
    }
    for (size_t i = 0; i < elements.size(); ++i) {
      const double g = dy[elements[i]] * gamma[elements[i] % dims.c];
      dx[elements[i]] = (g - shift - normal.values[i] * tilt) / normal.deviation;
    }
  });
  for (const auto& [id, result] : {std::pair{s.dx, &dx}, {s.dgamma, &dgamma}, {s.dbeta, &dbeta}}) {
    if (id != kNoTensor) {
      values_[id] = std::move(*result);
    }
  }
}

void Evaluator::evaluate(const op::LayerNorm& s) {
  const Dims& dims = plan_.dims(s.x);
  Values& y = fresh(s.y);
  for (int64_t first = 0; first < dims.size(); first += dims.c) {
    const Normalised normal(&values_[s.x][first], dims.c, s.epsilon);
    for (int64_t c = 0; c < dims.c; ++c) {
      y[first + c] = normal.values[c] * values_[s.gamma][c] + values_[s.beta][c];
    }
  }
}

void Evaluator::evaluate(const op::LayerNormGradient& s) {
  const Dims& dims = plan_.dims(s.x);
  const Values& gamma = values_[s.gamma];
  Values& dgamma = fresh(s.dgamma);
  Values& dbeta = fresh(s.dbeta);
  Values dx(dims.size());
  for (int64_t first = 0; first < dims.size(); first += dims.c) {
    const Normalised normal(&values_[s.x][first], dims.c, s.epsilon);
    const double* dy = &values_[s.dy][first];
    double shift = 0;
    double tilt = 0;
    for (int64_t c = 0; c < dims.c; ++c) {
      dbeta[c] += dy[c];
      dgamma[c] += dy[c] * normal.values[c];
      shift += dy[c] * gamma[c] / dims.c;
      tilt += dy[c] * gamma[c] * normal.values[c] / dims.c;
    }
    for (int64_t c = 0; c < dims.c; ++c) {
      dx[first + c] = (dy[c] * gamma[c] - shift - normal.values[c] * tilt) / normal.deviation;
    }
  }
  if (s.dx != kNoTensor) {
    values_[s.dx] = std::move(dx);
  }
}

void Evaluator::evaluate(const op::Bias& s) {
  Values& y = fresh(s.y);
  for_each_element(plan_.dims(s.y),
                   [&](int64_t i, int64_t c) { y[i] = values_[s.x][i] + values_[s.bias][c]; });
}

void Evaluator::evaluate(const op::BiasGradient& s) {
  Values& dbias = fresh(s.dbias);
  for_each_element(plan_.dims(s.dy), [&](int64_t i, int64_t c) { dbias[c] += values_[s.dy][i]; });
}

void Evaluator::evaluate(const op::Statistics& s) {
  const Dims& dims = plan_.dims(s.x);
  const Values& x = values_[s.x];
  const Values& mean = values_[s.mean] =
      channel_means(dims, [&](int64_t i, int64_t) { return x[i]; });
  const Values& variance = values_[s.variance] = channel_means(
      dims, [&](int64_t i, int64_t c) { return (x[i] - mean[c]) * (x[i] - mean[c]); });
  const double unbias = dims.rows() / std::max(dims.rows() - 1.0, 1.0);
  for (int64_t c = 0; c < dims.c; ++c) {
    double& running_mean = values_[s.running_mean][c];
    double& running_variance = values_[s.running_variance][c];
    running_mean = s.decay * running_mean + (1 - s.decay) * mean[c];
    running_variance = s.decay * running_variance + (1 - s.decay) * unbias * variance[c];
  }
}

void Evaluator::scale_channels(TensorId x, TensorId gamma, TensorId result) {
  Values& y = fresh(result);
  for_each_element(plan_.dims(x),
                   [&](int64_t i, int64_t c) { y[i] = values_[x][i] * values_[gamma][c]; });
}

void Evaluator::evaluate_layer_scale(const op::NormalizeGradient& s) {
  if (s.dx != kNoTensor) {
    scale_channels(s.dy, s.gamma, s.dx);
  }
  if (s.dgamma != kNoTensor) {
    Values& dgamma = fresh(s.dgamma);
    for_each_element(plan_.dims(s.x), [&](int64_t i, int64_t c) {
      dgamma[c] += values_[s.dy][i] * values_[s.x][i];
    });
  }
}

void Evaluator::evaluate(const op::Normalize& s) {
  if (s.mean == kNoTensor) {
    scale_channels(s.x, s.gamma, s.y);
    return;
  }
  const Values deviation = deviations(values_[s.variance], s.epsilon);
  Values& y = fresh(s.y);
  for_each_element(plan_.dims(s.y), [&](int64_t i, int64_t c) {
    const double gamma = s.gamma == kNoTensor ? 1 : values_[s.gamma][c];
    y[i] = gamma * (values_[s.x][i] - values_[s.mean][c]) / deviation[c] + values_[s.beta][c];
  });
}

void Evaluator::evaluate(const op::NormalizeGradient& s) {
  if (s.is_layer_scale()) {
    evaluate_layer_scale(s);
    return;
  }
  const Dims& dims = plan_.dims(s.x);
  const Values& dy = values_[s.dy];
  const Values deviation = deviations(values_[s.variance], s.epsilon);
  const auto normal = [&](int64_t i, int64_t c) {
    return (values_[s.x][i] - values_[s.mean][c]) / deviation[c];
  };
  const Values shift = channel_means(dims, [&](int64_t i, int64_t) { return dy[i]; });
  const Values tilt =
      channel_means(dims, [&](int64_t i, int64_t c) { return dy[i] * normal(i, c); });
  for (const auto& [id, means] : {std::pair{s.dbeta, &shift}, std::pair{s.dgamma, &tilt}}) {
    if (id != kNoTensor) {
      std::transform(means->begin(), means->end(), fresh(id).begin(),
                     [&](double mean) { return mean * dims.rows(); });
    }
  }
  if (s.dx == kNoTensor) {
    return;
  }
  Values& dx = fresh(s.dx);
  for_each_element(dims, [&](int64_t i, int64_t c) {
    const double gamma = s.gamma == kNoTensor ? 1 : values_[s.gamma][c];
    dx[i] = gamma / deviation[c] * (dy[i] - shift[c] - normal(i, c) * tilt[c]);
  });
}

void Evaluator::evaluate(const op::Lrn& s) {
  const Values& x = values_[s.x];
  const Values denominators = lrn_denominators(s.rule, plan_.dims(s.x), x);
  Values& y = fresh(s.y);
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] = x[i] * std::pow(denominators[i], -s.rule.beta);
  }
}

void Evaluator::evaluate(const op::LrnGradient& s) {
  const Dims& dims = plan_.dims(s.x);
  const Values& x = values_[s.x];
  const Values denominators = lrn_denominators(s.rule, dims, x);
  Values& dx = fresh(s.dx);
  for_each_element(dims, [&](int64_t i, int64_t c) {
    const double direct = values_[s.dy][i] * std::pow(denominators[i], -s.rule.beta);
    const double through_sum = -2 * s.rule.alpha * s.rule.beta * direct * x[i] / denominators[i];
    dx[i] += direct;
    for_each_neighbour(s.rule, dims, i, c, [&](int64_t j) { dx[j] += through_sum * x[j]; });
  });
}

}  // namespace cnnbench::reference
