#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <set>

#include "backend/reference/evaluator.h"
#include "data/synthetic.h"
#include "harness/steps/setup.h"
#include "plan/lower.h"
#include "tests/support/cases.h"

namespace cnnbench {
namespace {

using reference::Evaluator;
using reference::Values;
using testing::DoubleNear;
using testing::Pointwise;

// Parameters get noise, or a ReLU after a bias of zero could sit exactly on its kink.
Evaluator started(const Plan& plan) {
  Evaluator evaluator(plan);
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    const std::vector<float> values = initial_values(plan, id);
    const double deviation = plan.tensors[id].role == Role::kParameter ? 0.05 : 0;
    const std::vector<float> noise = synthetic_values(1, id, std::ssize(values), 0, deviation);
    evaluator[id].resize(values.size());
    std::ranges::transform(values, noise, evaluator[id].begin(), std::plus());
  }
  return evaluator;
}

double loss_after(Phase last, const Plan& plan, Evaluator& evaluator) {
  for (const Op& op : plan.ops) {
    if (op.phase <= last) {
      evaluator.run(op.kind);
    }
  }
  return evaluator[plan.loss][0];
}

// Along a random direction, so that every element of every gradient counts.
void expect_finite_differences_agree(const support::Case& c) {
  constexpr double kNudge = 1e-7;
  const Plan plan = lower(c.graph, c.training);
  Evaluator evaluator = started(plan);
  loss_after(Phase::kBackward, plan, evaluator);
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    const Tensor& gradient = plan.tensors[id];
    if (gradient.role != Role::kParameterGradient) {
      continue;
    }
    const std::vector<float> direction = synthetic_values(2, id, gradient.dims.size(), 0, 1);
    const auto loss_moved_by = [&](double distance) {
      for (size_t i = 0; i < direction.size(); ++i) {
        evaluator[gradient.parameter][i] += distance * direction[i];
      }
      return loss_after(Phase::kForward, plan, evaluator);
    };
    const double ahead = loss_moved_by(kNudge);
    const double slope = (ahead - loss_moved_by(-2 * kNudge)) / (2 * kNudge);
    loss_moved_by(kNudge);
    EXPECT_NEAR(std::inner_product(direction.begin(), direction.end(), evaluator[id].begin(), 0.0),
                slope, 1e-5 * std::abs(slope) + 1e-7)
        << c << ": " << gradient.name;
  }
}

TEST(Reference, GradientsAgreeWithFiniteDifferencesForEveryLayerType) {
  std::set<size_t> kinds;
  std::set<std::string> types;
  for (const support::Case& c : support::cases()) {
    expect_finite_differences_agree(c);
    for (const Layer& layer : c.graph.layers()) {
      kinds.insert(layer.kind.index());
      types.insert(type_name(layer.kind));
    }
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<LayerKind>);
  EXPECT_THAT(types, testing::IsSupersetOf({"max_pool", "avg_pool"}));
  for (const layer::Activate& activate : all_activations()) {
    EXPECT_THAT(types, testing::Contains(type_name(activate)));
  }
}

TEST(Reference, GradientsOfRandomGraphsAgreeWithFiniteDifferences) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    expect_finite_differences_agree(support::random_case(seed));
  }
}

TEST(Reference, SampledProductsEqualWholeOnes) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const support::Case c = support::random_case(seed);
    const Plan plan = lower(c.graph, c.training);
    Evaluator evaluator(plan);
    std::vector<std::vector<float>> operands(plan.tensors.size());
    for (const Op& op : plan.ops) {
      const auto* product = std::get_if<op::Convolution>(&op.kind);
      if (product == nullptr) {
        continue;
      }
      for (const TensorId id : inputs(op.kind)) {
        operands[id] = synthetic_values(seed, id, plan.dims(id).size(), 0, 1);
        evaluator[id].assign(operands[id].begin(), operands[id].end());
      }
      evaluator.run(op.kind);
      std::vector<int64_t> all(plan.dims(product->result()).size());
      std::iota(all.begin(), all.end(), 0);
      const auto operand = [&](TensorId id) { return operands[id].data(); };
      ASSERT_THAT(reference::sample(plan, *product, operand, all),
                  Pointwise(DoubleNear(1e-10), evaluator[product->result()]))
          << c;
    }
  }
}

// A weight of 1 after gradients of 2 and then -1, at a rate of 0.1 with no decay.
double after_two_updates(UpdateMethod optimizer) {
  const Plan plan{.training = {.optimizer = {optimizer, {.rates = {0.1}}, {.weight_decay = 0}}},
                  .tensors = std::vector<Tensor>(4)};
  Evaluator evaluator(plan);
  evaluator[0] = {1};
  evaluator[2] = {0};
  evaluator[3] = {optimizer == UpdateMethod::kRmsProp ? 1.0 : 0.0};
  for (const double gradient : {2, -1}) {
    evaluator[1] = {gradient};
    evaluator.run(op::Update{0, 1, 2, 3, true});
    evaluator.updates_done = ++evaluator.step_number;
  }
  return evaluator[0][0];
}

TEST(Reference, OptimisersCarryTheirStateByTensorFlowsFormulas) {
  EXPECT_NEAR(after_two_updates(UpdateMethod::kSgd), 0.9, 1e-12);
  // The velocity is 2 and then 0.8.
  EXPECT_NEAR(after_two_updates(UpdateMethod::kMomentum), 1 - 0.38 + 0.028, 1e-12);
  // The mean square is 1.3 and then 1.27.
  EXPECT_NEAR(after_two_updates(UpdateMethod::kRmsProp),
              1 - 1.9 * 0.2 / std::sqrt(2.3) + 0.1 / std::sqrt(2.27), 1e-12);
  // The second step's moments are 0.08 and 0.004996.
  EXPECT_NEAR(after_two_updates(UpdateMethod::kAdam),
              0.9 - 0.1 * (0.08 / 0.19) / std::sqrt(0.004996 / 0.001999), 1e-7);
}

TEST(Reference, RunningVarianceTakesTheUnbiasedOne) {
  Plan plan{.tensors = std::vector<Tensor>(5)};
  plan.tensors[0].dims = {.n = 4};
  Evaluator evaluator(plan);
  evaluator[0] = {1, 2, 3, 6};
  evaluator[3] = {10};
  evaluator[4] = {1};
  evaluator.run(op::Statistics{0, 1, 2, 3, 4, 0.75});
  const Values found{evaluator[1][0], evaluator[2][0], evaluator[3][0], evaluator[4][0]};
  EXPECT_THAT(found, Pointwise(DoubleNear(1e-12), Values{3, 3.5, 8.25, 0.75 + 14.0 / 12}));
}

}  // namespace
}  // namespace cnnbench
