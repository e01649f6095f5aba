#include "tests/support/agreement.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "backend/reference/reference_backend.h"
#include "backend/storage.h"
#include "check/check.h"
#include "check/deviation.h"
#include "check/op_check.h"
#include "harness/steps/setup.h"
#include "harness/steps/step_loop.h"
#include "plan/lower.h"
#include "text/words.h"

namespace cnnbench::support {
namespace {

constexpr int kSteps = 5;

struct Limits {
  double loss;    // of one plus the loss
  double change;  // of what training changed in a tensor
};

Limits limits_of(Precision precision) {
  if (precision == Precision::kBf16) {
    return {4e-2, 0.5};
  }
  const bool ten_bits = precision == Precision::kFp16 || precision == Precision::kTf32;
  return ten_bits ? Limits{1e-2, 0.25} : Limits{1e-4, 5e-3};
}

struct Trained {
  std::vector<StepResult> steps;
  std::map<TensorId, std::vector<double>> changes;
};

Trained train(Backend& backend, const Plan& plan, const PrepareOptions& options) {
  const std::unique_ptr<Executable> executable = set_up(backend, plan, options);
  Trained trained;
  run_steps(
      *executable, kSteps, "test", [&](const StepResult& step) { trained.steps.push_back(step); },
      [] { return false; });
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    const Tensor& tensor = plan.tensors[id];
    const bool is_statistic = tensor.role == Role::kState && tensor.parameter == kNoTensor;
    if (tensor.role == Role::kParameter || is_statistic) {
      const std::vector<float> before = initial_values(plan, id);
      const std::vector<float> after = executable->read(id);
      for (size_t i = 0; i < after.size(); ++i) {
        trained.changes[id].push_back(double{after[i]} - before[i]);
      }
    }
  }
  return trained;
}

double distance(std::vector<double> a, const std::vector<double>& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    a[i] -= b[i];
  }
  return root_mean_square(a);
}

// A bias before a batch norm has no gradient, only rounding, so it is held to its neighbours'
// scale.
double min_change(const Plan& plan, const Trained& trained) {
  double largest = 1e-30;
  for (const auto& [id, change] : trained.changes) {
    if (plan.tensors[id].role == Role::kParameter) {
      largest = std::max(largest, root_mean_square(change));
    }
  }
  return largest / 4;
}

}  // namespace

void expect_check_passes(Backend& backend, const Case& c, Precision precision,
                         const PrepareOptions& options) {
  Training training = c.training;
  training.precision = precision;
  const CheckResult result = check_step(backend, c.graph, training, options);
  EXPECT_GT(result.tensors, 0) << c;
  EXPECT_TRUE(result.passed()) << c << " in " << to_string(precision) << ":\n"
                               << join(result.failures, "\n");
}

std::vector<std::string> training_disagreements(Backend& backend, const Case& c,
                                                Precision precision,
                                                const PrepareOptions& options) {
  Training training = c.training;
  training.precision = precision;
  const Plan plan = lower(c.graph, training);
  const Trained expected = train(*open_reference_backend(), plan, {});
  const Trained actual = train(backend, plan, options);
  const Limits limits = limits_of(precision);
  std::vector<std::string> found;
  const auto require = [&](const std::string& what, double error, double limit) {
    if (!(error <= limit)) {
      found.push_back(fmt::format("{} is off by {:.3g} (limit {:g})", what, error, limit));
    }
  };
  for (int i = 0; i < kSteps; ++i) {
    const StepResult& want = expected.steps[i];
    const StepResult& got = actual.steps[i];
    require(fmt::format("the loss of step {}", i + 1),
            std::abs(got.loss - want.loss) / (1 + want.loss), limits.loss);
    require(fmt::format("the weight decay of step {}", i + 1),
            std::abs(got.decay_loss - want.decay_loss) / (1e-9 + want.decay_loss), limits.loss);
  }
  const double least = min_change(plan, expected);
  for (const auto& [id, change] : expected.changes) {
    const double scale = std::max(root_mean_square(change), least);
    require("the change of " + plan.tensors[id].name,
            distance(actual.changes.at(id), change) / scale, limits.change);
  }
  return found;
}

void expect_pooled_norm_takes_any_gamma(Backend& backend, Precision precision,
                                        LayoutRequest layout) {
  const std::vector<Case> all = cases();
  Case c = *std::ranges::find(all, "pooled_norm_40", &Case::name);
  c.training.precision = precision;
  const Plan plan = lower(c.graph, c.training);
  const auto executable = set_up(backend, plan, {.reuse = Reuse::kOffWithGuards, .layout = layout});
  for (const auto& [name, first] : {std::pair{"bn1.gamma", -1.0F}, {"bn1.beta", 0.25F}}) {
    const auto id = static_cast<TensorId>(std::ranges::find(plan.tensors, name, &Tensor::name) -
                                          plan.tensors.begin());
    std::vector<float> values(plan.dims(id).size());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = first + static_cast<float>(i % 3);
    }
    executable->write(id, values);
  }
  for (size_t i = 0; i + 1 < executable->choices().fused_ops.size(); ++i) {
    for (const TensorCheck& check : check_fused_op(plan, *executable, i)) {
      EXPECT_LE(check.share(), 1) << plan.tensors[check.tensor].name;
    }
  }
}

void expect_training_agrees(Backend& backend, const Case& c, Precision precision,
                            const PrepareOptions& options) {
  if (c.drowns_in_16_bits && stored_type(precision) != DataType::kFloat) {
    return;
  }
  const std::vector<std::string> found = training_disagreements(backend, c, precision, options);
  EXPECT_TRUE(found.empty()) << c << " in " << to_string(precision) << ":\n" << join(found, "\n");
}

void expect_weights_are_prepared_again(Backend& backend) {
  Graph graph({4, 4, 8});
  graph.add("conv", layer::Conv{.filters = 8, .window = zoo::square(3), .bias = false});
  graph.add("norm", zoo::kResNetNorm);
  const Plan plan = lower(graph, {.batch_size = 2, .forward_only = true});
  const auto executable = set_up(backend, plan, {});
  ASSERT_EQ(executable->choices().fused_ops[0].group.end, 2);
  const auto output = [&] {
    executable->submit();
    executable->collect();
    return executable->read(plan.outputs[0].tensor);
  };
  const std::vector<float> before = output();
  const auto& norm = std::get<op::Normalize>(plan.ops[1].kind);
  executable->write(norm.gamma, std::vector<float>(8, -2));
  executable->write(norm.beta, std::vector<float>(8, 5));
  const std::vector<float> after = output();
  for (size_t i = 0; i < after.size(); ++i) {
    ASSERT_NEAR(after[i], 5 - 2 * before[i], 1e-5);
  }
}

}  // namespace cnnbench::support
