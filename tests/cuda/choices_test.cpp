#include <set>

#include "harness/steps/layer_rows.h"
#include "harness/steps/setup.h"
#include "plan/lower.h"
#include "tests/cuda/standin_fixture.h"
#include "tests/cuda/ways.h"

namespace cnnbench {
namespace {

class OnCards : public support::OnStandin {
 protected:
  static Plan plan_of(const std::string& name, Precision precision) {
    support::Case c = named_case(name);
    c.training.precision = precision;
    return lower(c.graph, c.training);
  }

  static Choices choices_on(int capability, const std::string& name, Precision precision) {
    insert_card({.name = std::to_string(capability), .compute_capability = capability});
    const Plan plan = plan_of(name, precision);
    const auto backend = cuda::open_backend(0);
    return set_up(*backend, plan, {})->choices();
  }

  static std::vector<StepResult> train(Executable& executable, int steps) {
    std::vector<StepResult> results;
    for (int i = 0; i < steps; ++i) {
      executable.submit();
      results.push_back(executable.collect());
    }
    return results;
  }

  static std::vector<std::vector<float>> lasting_values(const Plan& plan, Executable& executable) {
    std::vector<std::vector<float>> values;
    for (TensorId id = 0; id < plan.tensor_count(); ++id) {
      if (plan.tensors[id].persistent()) {
        values.push_back(executable.read(id));
      }
    }
    return values;
  }
};

TEST_F(OnCards, TheLayoutIsNhwcWhereTensorCoresWork) {
  EXPECT_EQ(choices_on(52, "conv_3x3", Precision::kFp32).layout, "NCHW");
  EXPECT_EQ(choices_on(61, "conv_3x3", Precision::kFp16).layout, "NCHW");
  EXPECT_EQ(choices_on(75, "conv_3x3", Precision::kFp32).layout, "NCHW");
  EXPECT_EQ(choices_on(75, "conv_3x3", Precision::kFp16).layout, "NHWC");
  EXPECT_EQ(choices_on(90, "conv_3x3", Precision::kTf32).layout, "NHWC");
}

TEST_F(OnCards, OldCardsLabelFp16AsStorageAndRefuseNewerPrecisions) {
  EXPECT_EQ(choices_on(61, "conv_3x3", Precision::kFp16).arithmetic,
            "fp16 as 16-bit storage with fp32 arithmetic");
  insert_card({.compute_capability = 75});
  const auto backend = cuda::open_backend(0);
  EXPECT_EQ(backend->default_precision(), Precision::kFp32);
  EXPECT_THROW(backend->require(Precision::kTf32), Error);
  EXPECT_THROW(backend->require(Precision::kBf16), Error);
}

// Otherwise the table of cases could pass without ever reaching the fast paths.
TEST_F(OnCards, TheFastPathsAreTaken) {
  const support::Without without("one_launch");
  const Plan plan = plan_of("resnet_v1", Precision::kFp16);
  const Choices choices = choices_on(90, "resnet_v1", Precision::kFp16);
  const auto some_operation = [&](const auto& fits) {
    return std::ranges::any_of(choices.fused_ops, fits);
  };
  EXPECT_TRUE(some_operation([](const FusedOp& o) { return o.engine.ends_with("side stream"); }));
  EXPECT_TRUE(some_operation([](const FusedOp& o) { return o.engine.starts_with("cuBLASLt"); }));
  EXPECT_TRUE(some_operation([](const FusedOp& o) { return o.engine.ends_with("PDL"); }));
  EXPECT_TRUE(some_operation([&](const FusedOp& o) {
    return o.engine.starts_with("cuDNN") &&
           std::holds_alternative<op::Statistics>(plan.ops[o.group.end - 1].kind);
  }));
  const Group first = choices_on(90, "vgg", Precision::kFp16).fused_ops[0].group;
  EXPECT_EQ(first.end - first.first, 3) << "a convolution, its bias and its ReLU";
}

TEST_F(OnCards, ConcatenationsTakeNoLaunchAndGradientSumsNoOperation) {
  for (const Precision precision : {Precision::kFp16, Precision::kFp32}) {
    const Plan plan = plan_of("inception", precision);
    int gathers = 0;
    const std::vector<FusedOp> fused_ops = choices_on(90, "inception", precision).fused_ops;
    for (const FusedOp& fused_op : fused_ops) {
      const OpKind& first = plan.ops[fused_op.group.first].kind;
      if (std::holds_alternative<op::Gather>(first)) {
        ++gathers;
        EXPECT_EQ(fused_op.launches + fused_op.bytes, 0);
      }
      EXPECT_FALSE(std::holds_alternative<op::Add>(first) &&
                   fused_op.group.end == fused_op.group.first + 1);
    }
    EXPECT_EQ(gathers, 14);
    for (const LayerLabel& row : layer_rows(plan, fused_ops).labels) {
      EXPECT_THAT(row.type, testing::Not(testing::ContainsRegex("conv.*conv|concat.|.concat")));
    }
  }
}

TEST_F(OnCards, BatchNormTakesOneLaunchOnLargeCardsUnlessThatIsLeftOut) {
  const Plan plan = plan_of("inception", Precision::kBf16);
  const auto launches = [&](int capability) {
    std::set<int> counts;
    for (const FusedOp& o : choices_on(capability, "inception", Precision::kBf16).fused_ops) {
      const OpKind& last = plan.ops[o.group.end - 1].kind;
      if (std::holds_alternative<op::Activate>(last) ||
          std::holds_alternative<op::NormalizeGradient>(last)) {
        counts.insert(o.launches);
      }
    }
    return counts;
  };
  EXPECT_THAT(launches(90), testing::ElementsAre(1));
  EXPECT_THAT(launches(86), testing::ElementsAre(2));
  const support::Without two("overlap,one_launch");
  EXPECT_THAT(launches(90), testing::ElementsAre(2));
  const support::Without misspelt("one-launch");
  EXPECT_THAT([&] { launches(90); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("one-launch")));
}

TEST_F(OnCards, AStepIsOneGraphLaunchAndNothingElse) {
  const Plan plan = plan_of("conv_3x3", Precision::kTf32);
  const auto backend = cuda::open_backend(0);
  const auto executable = set_up(*backend, plan, {});
  const standin::Counters before = standin::counters();
  train(*executable, 3);
  const standin::Counters after = standin::counters();
  EXPECT_EQ(after.graph_launches, before.graph_launches + 3);
  EXPECT_EQ(after.kernel_launches, before.kernel_launches);
  EXPECT_EQ(after.cudnn_executions, before.cudnn_executions);
  EXPECT_EQ(after.allocations, before.allocations);
}

TEST_F(OnCards, RaisingClocksAndTimingLayersChangeNoResult) {
  const Plan plan = plan_of("adam", Precision::kFp16);
  const auto backend = cuda::open_backend(0);
  const auto plain = set_up(*backend, plan, {});
  train(*plain, 3);
  const auto disturbed = set_up(*backend, plan, {});
  disturbed->raise_clocks(0.001);
  train(*disturbed, 1);
  EXPECT_THAT(disturbed->time_fused_ops(), testing::Each(testing::Gt(0)));
  train(*disturbed, 1);
  EXPECT_EQ(lasting_values(plan, *disturbed), lasting_values(plan, *plain));
}

TEST_F(OnCards, AnOverflowingStepIsSkippedAndHalvesTheLossScale) {
  Plan plan = plan_of("automatic_loss_scale", Precision::kFp16);
  OptimizerSettings& scaled = plan.training.optimizer.settings;
  scaled.fp16_loss_scale = 0x1p22;
  scaled.fp16_enable_auto_loss_scale = true;
  scaled.fp16_inc_loss_scale_every_n = 2;
  const auto backend = cuda::open_backend(0);
  const auto executable = set_up(*backend, plan, {});
  const auto weights =
      std::ranges::find(plan.tensors, Role::kParameter, &Tensor::role) - plan.tensors.begin();
  const std::vector<float> initial = executable->read(static_cast<TensorId>(weights));
  int skipped = 0;
  for (; skipped < 22 && train(*executable, 1)[0].skipped; ++skipped) {
    EXPECT_EQ(executable->read(static_cast<TensorId>(weights)), initial);
  }
  EXPECT_GT(skipped, 0);
  EXPECT_NE(executable->read(static_cast<TensorId>(weights)), initial);
  // An fp16 gradient's resolution is 2^-24 over the scale of the last step.
  const TensorId gradient =
      std::get<op::Loss>(
          std::ranges::find_if(plan.ops,
                               [](const Op& s) { return std::holds_alternative<op::Loss>(s.kind); })
              ->kind)
          .dlogits;
  EXPECT_EQ(executable->resolution(gradient), std::ldexp(1, -24 - 22 + skipped));
  ASSERT_FALSE(train(*executable, 1)[0].skipped);
  train(*executable, 1);
  EXPECT_EQ(executable->resolution(gradient), std::ldexp(1, -24 - 23 + skipped));
}

TEST_F(OnCards, TheLargestBatchFitsAndOneMoreIsRefusedBeforeAllocating) {
  const support::Case c = named_case("conv_3x3");
  const auto backend = cuda::open_backend(0, 0.032);
  Training training = c.training;
  training.batch_size = largest_batch(*backend, c.graph, training, {});
  ASSERT_GT(training.batch_size, 0);
  const Plan plan = lower(c.graph, training);
  EXPECT_LE(backend->prepare(plan, {})->choices().memory_bytes, backend->device().usable_bytes);
  const int64_t allocations = standin::counters().allocations;
  ++training.batch_size;
  EXPECT_THAT([&] { require_fit(*backend, c.graph, training, {}); },
              testing::ThrowsMessage<Error>(
                  testing::HasSubstr(fmt::format("--batch_size={}", training.batch_size - 1))));
  EXPECT_EQ(standin::counters().allocations, allocations);
}

}  // namespace
}  // namespace cnnbench
