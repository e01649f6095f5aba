#include "check/check.h"

#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "backend/cpu/cpu_backend.h"
#include "check/deviation.h"
#include "models/net.h"
#include "models/zoo.h"
#include "tests/support/tampered_backend.h"

namespace cnnbench {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

// conv2 is large enough to be sampled.
Graph every_kind_of_kernel() {
  zoo::Net net({20, 20, 3});
  net.conv_relu(32, zoo::square(3));
  const LayerId shortcut = net.top();
  net.conv_relu(32, zoo::square(3));
  net.add(zoo::kResNetNorm);
  net.add(layer::Add{}, {net.top(), shortcut});
  net.relu();
  net.max_pool(zoo::square(3, 2));
  net.add(layer::Lrn{.alpha = 0.1});
  net.add(layer::PadChannels{1, 2});
  net.avg_pool(zoo::square(2, 2));
  net.add(layer::Dropout{0.25});
  net.add(layer::Dense{30});
  net.add(layer::Activate{Activation::kSigmoid});
  return net.classify(10);
}

using Fault = std::function<void(std::vector<float>&)>;

void one_percent_high(std::vector<float>& values) {
  std::ranges::for_each(values, [](float& value) { value *= 1.01F; });
}

CheckResult check_with(const std::string& tensor, const Fault& fault) {
  const auto cpu = open_cpu_backend(1);
  const auto faulty =
      support::tampered(*cpu, [&](const Plan& plan, const Op&, TensorId id, auto& values) {
        if (plan.tensors[id].name == tensor) {
          fault(values);
        }
      });
  return check_step(*faulty, every_kind_of_kernel(),
                    {.batch_size = 4, .optimizer = {UpdateMethod::kMomentum}});
}

TEST(Check, PassesWithNoFault) {
  EXPECT_THAT(check_with("", one_percent_high).failures, IsEmpty());
}

TEST(Check, NamesTheOneLayerWhoseKernelIsOnePercentOff) {
  const std::vector<std::pair<std::string, std::string>> layer_of_tensor = {
      {"relu1", "conv1"},
      {"relu2", "conv2"},
      {"grad.conv2.weight", "conv2"},
      {"grad.conv2.bias", "conv2"},
      {"relu3", "bn1"},
      {"grad.bn1.gamma", "bn1"},
      {"bn1.running_variance", "bn1"},
      {"max_pool1", "max_pool1"},
      {"grad.max_pool1", "lrn1"},
      {"grad.pad_channels1", "avg_pool1"},
      {"dropout1", "dropout1"},
      {"grad.dropout1", "dense1"},
      {"sigmoid1", "dense1"},
      {"loss", "loss"},
      {"first_moment.dense2.weight", "update"}};
  for (const auto& [tensor, layer] : layer_of_tensor) {
    const CheckResult result = check_with(tensor, one_percent_high);
    std::vector<std::string> failed;
    for (const LayerCheck& row : result.layers) {
      if (!row.passed) {
        failed.push_back(row.name);
      }
    }
    EXPECT_THAT(failed, ElementsAre(HasSubstr(layer))) << tensor;
    EXPECT_THAT(result.failures,
                ElementsAre(AllOf(StartsWith("layer " + layer), HasSubstr(": " + tensor + ","))));
  }
}

TEST(Check, FindsOneNaNThatSamplingWouldMiss) {
  const CheckResult result = check_with("grad.conv2.weight", [](auto& v) { v[1234] = NAN; });
  ASSERT_FALSE(result.passed());
  EXPECT_THAT(result.failures[0], AllOf(HasSubstr("conv2"), HasSubstr("not finite")));
}

TEST(Check, FindsOneWrongWeightAnywhereInAnUpdate) {
  for (const size_t place : {0, 8191, 8192, 26249}) {
    EXPECT_THAT(check_with("dense1.weight", [&](auto& v) { v.at(place) += 1e-4F; }).failures,
                ElementsAre(StartsWith("layer update: dense1.weight")))
        << place;
  }
}

TEST(Check, FindsAFaultThatOnlyTheRealStepHas) {
  int steps = 0;
  const auto second_time_zero = [&](std::vector<float>& values) {
    std::ranges::fill_n(values.begin(), ++steps == 2 ? std::ssize(values) : 0, 0);
  };
  EXPECT_THAT(check_with("grad.dropout1", second_time_zero).failures,
              ElementsAre(HasSubstr("the step as the benchmark runs it has gradients")));
}

TEST(Check, FindsOneWrongOutputThatOnlyTheRealInferenceHas) {
  int steps = 0;
  const auto cpu = open_cpu_backend(1);
  const auto faulty =
      support::tampered(*cpu, [&](const Plan& plan, const Op&, TensorId id, auto& values) {
        if (id == plan.outputs[0].tensor && ++steps % 2 == 0) {
          values[3] += 0.01F;
        }
      });
  EXPECT_THAT(
      check_step(*faulty, every_kind_of_kernel(), {.batch_size = 4, .forward_only = true}).failures,
      ElementsAre(HasSubstr("the step as the benchmark runs it has outputs")));
}

// Set-ups come in turn: stepwise, real, and then both again with deterministic engines.
CheckResult check_with_an_unrepeatable_forward_pass(const std::set<int>& wrong_set_ups) {
  int set_up = 0;
  const auto cpu = open_cpu_backend(1);
  const auto faulty =
      support::tampered(*cpu, [&](const Plan& plan, const Op&, TensorId id, auto& values) {
        if (id == plan.loss && ++set_up == 2) {
          values[0] *= 1.00001F;
        }
        if (plan.tensors[id].name == "grad.dropout1" && wrong_set_ups.contains(set_up)) {
          std::ranges::fill(values, 0);
        }
      });
  return check_step(*faulty, every_kind_of_kernel(), {.batch_size = 4});
}

TEST(Check, TakesNoValueNearTheSmallestNormalNumberForAnError) {
  const std::vector<double> tiny = {3e-42, 1e-39};
  EXPECT_LT(measure({tiny, std::vector{1.65e-38F, 0.0F}}).worst, 1e-6);
  const std::vector<double> small = {3e-30, 1e-30};
  EXPECT_GT(measure({small, std::vector{3e-30F, 0.0F}}).worst, 0.1);
}

TEST(Check, ComparesTheRealStepsGradientsEvenWhereItsLossDiffersByRounding) {
  EXPECT_THAT(check_with_an_unrepeatable_forward_pass({2, 4}).failures,
              ElementsAre(HasSubstr("the step as the benchmark runs it has gradients")));
  const CheckResult flipped = check_with_an_unrepeatable_forward_pass({2});
  EXPECT_THAT(flipped.failures, IsEmpty());
  EXPECT_THAT(flipped.notes, ElementsAre(HasSubstr("compared with deterministic engines")));
}

// Every tensor is judged on the device's own inputs, so all can be wrong at once. A bias gradient
// is the sum of a gradient from the same kernel, so the two are spoiled in opposite ways.
void expect_every_fault_is_found(Backend& backend, const Graph& graph, const Training& training) {
  std::set<std::string> spoiled;
  const auto faulty = support::tampered(backend, [&](const Plan& plan, const Op&, TensorId id,
                                                     auto& values) {
    const Role role = plan.tensors[id].role;
    if (role == Role::kActivation || role == Role::kGradient || role == Role::kParameterGradient) {
      const float factor = role == Role::kParameterGradient ? 0.99F : 1.01F;
      std::ranges::for_each(values, [&](float& value) { value *= factor; });
      spoiled.insert(plan.tensors[id].name);
    }
  });
  const CheckResult result = check_step(*faulty, graph, training);
  for (const std::string& tensor : spoiled) {
    EXPECT_THAT(result.failures, testing::Contains(HasSubstr(": " + tensor + ",")));
  }
}

TEST(Check, JudgesTheFadingGradientsOfADeepPlainNetwork) {
  zoo::Net net({16, 16, 3});
  for (int layer = 1; layer <= 16; ++layer) {
    net.conv_relu(16, zoo::square(3));
    if (layer % 4 == 0) {
      net.max_pool(zoo::square(2, 2));
    }
  }
  expect_every_fault_is_found(*open_cpu_backend(1), net.classify(10), {.batch_size = 2});
}

TEST(SlowCheck, JudgesEveryTensorOfVgg19) {
  expect_every_fault_is_found(*open_cpu_backend(), zoo::find_model("vgg19", "").graph,
                              {.batch_size = 1});
}

TEST(Deviation, OnePercentIsPastTheLimitAtEveryPrecision) {
  const std::vector<double> expected = {1, -2, 0, 3};
  std::vector<float> actual(expected.begin(), expected.end());
  one_percent_high(actual);
  for (const Precision precision :
       {Precision::kFp32, Precision::kTf32, Precision::kFp16, Precision::kBf16}) {
    EXPECT_GT(measure({expected, actual}).share_of(tolerance(precision)), 1);
  }
}

TEST(Deviation, AValueThatIsNotFiniteOnEitherSideIsAMismatch) {
  for (const float bad : {NAN, INFINITY}) {
    for (const auto& [expected, actual] : {std::pair{bad, 1.0F}, {1.0F, bad}, {bad, bad}}) {
      const Deviation found =
          measure({std::vector<double>{1, expected}, std::vector{1.0F, actual}});
      EXPECT_GT(found.share_of(tolerance(Precision::kBf16)), 1);
    }
  }
}

TEST(Deviation, AChangeInPlaceIsHeldToItsOwnSize) {
  const std::vector<double> expected = {101};
  const std::vector<float> actual = {101.5};
  EXPECT_NEAR(measure({expected, actual, std::vector{100.0F}}).typical, 0.5, 1e-4);
}

}  // namespace
}  // namespace cnnbench
