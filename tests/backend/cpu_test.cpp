#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "backend/cpu/cpu_backend.h"
#include "check/op_check.h"
#include "error/error.h"
#include "harness/steps/setup.h"
#include "models/net.h"
#include "plan/lower.h"
#include "tests/support/agreement.h"

namespace cnnbench {
namespace {

using support::Case;

std::vector<Precision> precisions_of(const Backend& backend) {
  try {
    backend.require(Precision::kBf16);
    return {Precision::kFp32, Precision::kBf16};
  } catch (const Error&) {
    return {Precision::kFp32};
  }
}

void expect_right_on_the_cpu(const Case& c) {
  for (const auto& [threads, fuse] : {std::pair{1, true}, {3, true}, {1, false}}) {
    SCOPED_TRACE(fmt::format("{} threads, {}", threads, fuse ? "fused" : "unfused"));
    const auto backend = open_cpu_backend(threads);
    for (const Precision precision : precisions_of(*backend)) {
      support::expect_check_passes(*backend, c, precision, {.fuse = fuse});
      support::expect_training_agrees(*backend, c, precision, {.fuse = fuse});
    }
  }
}

class CpuCases : public testing::TestWithParam<Case> {};

TEST_P(CpuCases, AgreeWithTheReference) {
  expect_right_on_the_cpu(GetParam());
}

INSTANTIATE_TEST_SUITE_P(, CpuCases, testing::ValuesIn(support::cases()),
                         testing::PrintToStringParamName());

TEST(CpuRandomGraphs, AgreeWithTheReference) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    expect_right_on_the_cpu(support::random_case(seed));
  }
}

TEST(CpuRandomGraphs, AgreeWithTheReferenceWhenTheyMovePixels) {
  for (uint64_t seed = support::kFirstPixelSeed; seed < support::kFirstPixelSeed + 20; ++seed) {
    expect_right_on_the_cpu(support::random_case(seed));
  }
}

TEST(CpuRandomGraphs, AgreeWithTheReferenceOnNarrowImages) {
  const auto backend = open_cpu_backend(2);
  for (uint64_t seed = support::kFirstNarrowSeed; seed < support::kFirstNarrowSeed + 40; ++seed) {
    for (const Precision precision : precisions_of(*backend)) {
      support::expect_check_passes(*backend, support::random_case(seed), precision);
    }
  }
}

// One image's normalised values all but cancel, so their mean shows whether they were rounded
// first.
TEST(CpuBfloat16Kernels, AFusedMeanIsOfTheStoredValues) {
  Graph graph({2, 3, 16});
  graph.add("norm", layer::BatchNorm{.scale = false});
  graph.add("mean", layer::GlobalAvgPool{});
  for (uint64_t seed = 0; seed < 40; ++seed) {
    support::expect_check_passes(
        *open_cpu_backend(1), {"mean", graph, {.batch_size = 1, .seed = seed}}, Precision::kBf16);
  }
}

// Large enough for Winograd and for `check` to sample.
TEST(CpuPooledNorm, TakesGammasOfAnySign) {
  support::expect_pooled_norm_takes_any_gamma(*open_cpu_backend(1), Precision::kFp32,
                                              LayoutRequest::kFastest);
}

TEST(CpuLargeConvolutions, AgreeWithTheReference) {
  zoo::Net net({23, 21, 3});
  net.conv_relu(64, zoo::square(3));
  net.conv_relu(80, zoo::square(3));
  net.conv(64, zoo::square(3, 2), 2);
  net.dense_relu(600);
  const auto backend = open_cpu_backend(3);
  for (const Precision precision : precisions_of(*backend)) {
    support::expect_check_passes(*backend, {"large", zoo::Net(net).classify(5), {.batch_size = 3}},
                                 precision);
  }
}

// Ragged tiles and vectors, several chunks, every kind of padding, and each way to share the work.
TEST(CpuWinograd, AgreesWithTheReference) {
  const auto padded = [](Margins margins) { return Window{{3, 3}, {1, 1}, margins}; };
  zoo::Net net({21, 26, 33});
  net.conv_relu(41, zoo::square(3));
  net.conv(32, padded({}));
  net.conv(35, padded({2, 0, 1, 2}));
  net.max_pool(zoo::square(3, 3));
  net.conv(136, zoo::square(3));
  net.conv_relu(40, zoo::square(3));
  const support::Case c{"winograd", net.classify(5), {.batch_size = 3}};
  const Plan plan = lower(c.graph, c.training);
  for (const int threads : {1, 2, 7}) {
    const auto backend = open_cpu_backend(threads);
    const Choices choices = backend->prepare(plan, {})->choices();
    EXPECT_EQ(std::ranges::count(choices.fused_ops, "cnnbench Winograd", &FusedOp::engine), 14);
    support::expect_check_passes(*backend, c, Precision::kFp32);
  }
}

// Returns the engine of each fused op that starts with a convolution, with its number of ops.
std::multiset<std::pair<std::string, int>> convolutions_of(Backend& backend, const Case& c) {
  const Plan plan = lower(c.graph, c.training);
  const Choices choices = backend.prepare(plan, {})->choices();
  std::multiset<std::pair<std::string, int>> found;
  for (const auto& fused : choices.fused_ops) {
    if (std::holds_alternative<op::Convolution>(plan.ops[fused.group.first].kind)) {
      found.emplace(fused.engine, fused.group.end - fused.group.first);
    }
  }
  return found;
}

// The sizes give ragged tiles, several chunks, odd blocks, bands of rows and taps that are dead.
TEST(CpuOwnConvolutions, AgreeWithTheReferenceInTrainingAndInference) {
  zoo::Net net({25, 23, 41});
  const auto add_block = [&](const Window& window, int groups, Activation activation) {
    const LayerId shortcut = net.conv(41, zoo::square(1));
    net.conv(41, zoo::square(1));
    net.conv(41, window, groups);
    net.add(zoo::kResNetNorm);
    net.add(layer::Add{}, {net.top(), shortcut});
    net.add(layer::Activate{activation});
  };
  add_block(zoo::square(3), 1, Activation::kSilu);
  add_block(zoo::square(5), 41, Activation::kHardSwish);
  add_block(zoo::square(1), 1, Activation::kRelu6);
  net.conv(70, zoo::square(3, 2));
  net.conv_relu(70, zoo::square(3));
  net.conv(20, {{3, 3}, {1, 1}, kSame, {13, 2}});
  net.conv(20, {{3, 5}, {1, 1}, kSame, {14, 6}});
  net.conv(300, zoo::square(1, 3));
  const Graph graph = net.classify(5);
  for (const auto& [threads, batch_size] : {std::pair{1, 2}, {2, 1}, {7, 4}}) {
    const auto backend = open_cpu_backend(threads);
    for (const bool forward_only : {false, true}) {
      const Case c{"own", graph, {.batch_size = batch_size, .forward_only = forward_only}};
      for (const Precision precision : precisions_of(*backend)) {
        support::expect_check_passes(*backend, c, precision);
      }
      for (const char* engine : {"cnnbench direct", "cnnbench Winograd", "cnnbench depthwise"}) {
        EXPECT_EQ(convolutions_of(*backend, c).count({engine, 5}), forward_only ? 1 : 0) << engine;
      }
    }
  }
}

// Both sums are too long for one stage, and their last blocks of channels end in padding. The
// shortcut must be added once, and the activation must wait for the whole sum.
TEST(CpuOwnConvolutions, FinishALongSumOnlyInItsLastStage) {
  zoo::Net net({5, 6, 20});
  for (const auto& [channels, kernel] : {std::pair{301, 3}, {2403, 1}}) {
    const LayerId shortcut = net.conv(20, zoo::square(1));
    net.conv(channels, zoo::square(1));
    net.conv(20, zoo::square(kernel));
    net.add(zoo::kResNetNorm);
    net.add(layer::Add{}, {net.top(), shortcut});
    net.add(layer::Activate{kernel == 1 ? Activation::kRelu : Activation::kSilu});
  }
  const Graph graph = net.classify(5);
  const auto backend = open_cpu_backend(2);
  for (const bool forward_only : {false, true}) {
    const Case c{"stages", graph, {.batch_size = 2, .forward_only = forward_only}};
    for (const Precision precision : precisions_of(*backend)) {
      support::expect_check_passes(*backend, c, precision);
    }
    EXPECT_EQ(convolutions_of(*backend, c).count({"cnnbench direct", 5}), forward_only ? 2 : 0);
  }
}

TEST(CpuInference, PreparesItsWeightsAgainWhenAParameterIsWritten) {
  support::expect_weights_are_prepared_again(*open_cpu_backend(2));
}

// The first value's input to hardswish is just above -3 in fp64, and rounds to -3 in fp32.
TEST(CpuHardSwish, PassesCheckWithAnInputOnAJumpOfItsSlope) {
  Graph graph({2, 2, 2});
  graph.add("bias", layer::Bias{});
  graph.add("swish", layer::Activate{Activation::kHardSwish});
  graph.add("out", layer::Dense{2});
  const Plan plan = lower(graph, {.batch_size = 1});
  const auto backend = open_cpu_backend(1);
  const auto executable = set_up(*backend, plan, {.reuse = Reuse::kOffWithGuards});
  executable->write(plan.input, std::vector<float>{-3, 1, 2, -1, 1, 2, -2, 1});
  executable->write(std::get<op::Bias>(plan.ops[0].kind).bias, std::vector{1e-8F, 0.0F});
  for (size_t i = 0; i < executable->choices().fused_ops.size(); ++i) {
    for (const TensorCheck& check : check_fused_op(plan, *executable, i)) {
      EXPECT_LE(check.share(), 1) << plan.tensors[check.tensor].name;
    }
  }
}

TEST(CpuThinDense, AgreesWithTheReference) {
  zoo::Net net({.channels = 515});
  net.dense_relu(533);
  net.dense_relu(521);
  for (const int batch_size : {1, 7, 16}) {
    const auto backend = open_cpu_backend(3);
    for (const Precision precision : precisions_of(*backend)) {
      for (const int classes : {1, 2}) {
        support::expect_check_passes(
            *backend, {"thin", zoo::Net(net).classify(classes), {.batch_size = batch_size}},
            precision);
      }
    }
  }
}

// Only oneDNN's products need bf16 instructions, so without them any CPU can run our own kernels.
TEST(CpuBfloat16Kernels, AgreeWithTheReference) {
  zoo::Net net({9, 7, 5});
  const LayerId normal = net.add(zoo::kResNetNorm);
  net.add(layer::Lrn{});
  net.add(zoo::kUnscaledNorm);
  net.add(layer::Add{}, {net.top(), normal});
  net.add(layer::Concat{}, {net.relu(), normal});
  net.max_pool(zoo::square(3, 2));
  net.add(layer::PadChannels{2, 7});
  net.add(layer::Dropout{0.25});
  net.conv(net.channels(), zoo::square(5), net.channels());
  net.add(layer::LayerNorm{});
  net.add(layer::ChannelShuffle{19});
  net.add(layer::Pad{{1, -1, 0, 1}});
  net.add(layer::Scale{});
  const LayerId gated = net.add(layer::Activate{Activation::kSilu});
  net.add(layer::Mul{}, {gated, net.add(layer::GlobalAvgPool{})});
  net.add(layer::DropPath{0.25});
  net.add(layer::Activate{Activation::kSigmoid});
  net.add(layer::GlobalAvgPool{});
  Graph graph = net.classify(2);
  Graph without_dense(graph[kInputLayer].output);
  for (LayerId id = 1; id < graph.last(); ++id) {
    without_dense.add(graph[id].name, graph[id].kind, graph[id].inputs);
  }
  const Case c{"bf16", without_dense, {.batch_size = 4}};
  for (const bool fuse : {true, false}) {
    support::expect_check_passes(*open_cpu_backend(3), c, Precision::kBf16, {.fuse = fuse});
    support::expect_training_agrees(*open_cpu_backend(3), c, Precision::kBf16, {.fuse = fuse});
  }
}

TEST(SlowCpuRandomGraphs, AgreeWithTheReference) {
  for (uint64_t seed = 40; seed < 200; ++seed) {
    Case c = support::random_case(seed);
    // In bf16, rounding decides near ties in a max pool, and training then takes another path. With
    // its own first weights this graph has so few values that one such tie outweighs all the rest.
    c.training.seed = seed == 155 ? 1 : seed;
    expect_right_on_the_cpu(c);
  }
}

}  // namespace
}  // namespace cnnbench
