#include "harness/benchmark.h"

#include <gmock/gmock.h>

#include "models/net.h"
#include "report/run_text.h"

namespace cnnbench {
namespace {

// A GPU with four steps in flight, whose steps take 10 s and whose operations take 1 s.
class ScriptedGpu : public Backend {
 public:
  int submitted = 0;
  int collected = 0;
  int max_in_flight = 0;
  int layer_passes = 0;
  double raising_seconds = 0;

  const DeviceInfo& device() const override { return device_; }
  Precision default_precision() const override { return Precision::kFp32; }
  void require(Precision) const override {}
  size_t min_memory(const Plan&, const PrepareOptions&) const override { return 0; }

  std::unique_ptr<Executable> prepare(const Plan& plan, const PrepareOptions&) override {
    return std::make_unique<Steps>(*this, plan);
  }

 private:
  class Steps : public Executable {
   public:
    Steps(ScriptedGpu& gpu, const Plan& plan) : gpu_(gpu) {
      for (int i = 0; i < std::ssize(plan.ops); ++i) {
        choices_.fused_ops.push_back({{i, i + 1}});
      }
    }

    const Choices& choices() const override { return choices_; }
    void bind() override {}
    bool stores(TensorId) const override { return false; }
    std::vector<float> read(TensorId) override { return {}; }
    void write(TensorId, std::span<const float>) override {}
    void run_fused_op(size_t) override {}
    std::vector<std::string> overruns() override { return {}; }
    int steps_in_flight() const override { return 4; }
    void raise_clocks(double seconds) override { gpu_.raising_seconds += seconds; }

    void submit() override {
      gpu_.max_in_flight = std::max(gpu_.max_in_flight, ++gpu_.submitted - gpu_.collected);
    }

    StepResult collect() override {
      const double number = ++gpu_.collected;
      return {.seconds = 10,
              .loss = number,
              .decay_loss = 0.5,
              .copy_in_seconds = number / 4,
              .copy_out_seconds = 0.25};
    }

    std::vector<double> time_fused_ops() override {
      ++gpu_.layer_passes;
      std::vector<double> seconds(choices_.fused_ops.size(), 1);
      return seconds;
    }

   private:
    ScriptedGpu& gpu_;
    Choices choices_;
  };

  DeviceInfo device_{.kind = DeviceKind::kGpu, .usable_bytes = 1 << 20};
};

Model one_dense_layer() {
  return {.name = "one", .graph = zoo::Net({.channels = 3}).classify(2)};
}

TEST(Benchmark, TimesOnlyTheStepsAfterTheWarmUp) {
  ScriptedGpu gpu;
  const record::Record record =
      run_benchmark(gpu, one_dense_layer(), {.training = {.batch_size = 5}, .num_batches = 3});
  EXPECT_TRUE(record.complete);
  EXPECT_THAT(record.loss, testing::ElementsAre(11.5, 12.5, 13.5));
  EXPECT_DOUBLE_EQ(record.images_per_sec, 0.5);
  EXPECT_EQ(gpu.max_in_flight, 4);
  EXPECT_GT(gpu.raising_seconds, 0);
  EXPECT_EQ(gpu.layer_passes, 0);
  EXPECT_THAT(record.notes, testing::Contains(testing::HasSubstr("the host's clock says")));
}

TEST(Benchmark, AGpusLayersAreTimedApartAndNeverRescaled) {
  ScriptedGpu gpu;
  const record::Record record = run_benchmark(
      gpu, one_dense_layer(), {.num_batches = 2, .num_warmup_batches = 0, .time_layers = true});
  EXPECT_EQ(record.step_seconds.size(), 2);
  EXPECT_EQ(gpu.raising_seconds, 0);
  ASSERT_EQ(record.layers.size(), 3);
  EXPECT_EQ(record.layers[0].forward_seconds, 2);
  EXPECT_EQ(record.layers[0].backward_seconds, 2);
  EXPECT_EQ(record.layers[2].name, "update");
}

// The fourth step ends after 40 s, when three more are in flight.
TEST(Benchmark, NoStepStartsAfterTheDurationAndThoseInFlightCount) {
  ScriptedGpu gpu;
  const record::Record record =
      run_benchmark(gpu, one_dense_layer(),
                    {.training = {.batch_size = 5, .input = {.epoch_images = 70}},
                     .num_warmup_batches = 0,
                     .duration_seconds = 35});
  EXPECT_TRUE(record.complete);
  EXPECT_EQ(gpu.submitted, 7);
  EXPECT_EQ(record.step_seconds.size(), 7);
  EXPECT_EQ(record.config.num_batches, 7);
  EXPECT_DOUBLE_EQ(record.config.num_epochs, 0.5);
  EXPECT_DOUBLE_EQ(record.images_per_sec, 0.5);
}

TEST(Benchmark, ADurationShortensOnlyTheDefaultWarmUp) {
  const auto warm_up_steps = [](std::optional<int64_t> asked, double seconds) {
    ScriptedGpu gpu;
    return run_benchmark(gpu, one_dense_layer(),
                         {.num_warmup_batches = asked, .duration_seconds = seconds})
        .warmup_loss.size();
  };
  EXPECT_EQ(warm_up_steps(std::nullopt, 95), 5);
  EXPECT_EQ(warm_up_steps(std::nullopt, 950), 10);
  EXPECT_EQ(warm_up_steps(20, 95), 20);
}

TEST(Benchmark, ADurationThatMeetsTheLimitOfStepsSaysSo) {
  ScriptedGpu gpu;
  const record::Record record =
      run_benchmark(gpu, one_dense_layer(), {.num_batches = 3, .duration_seconds = 100});
  EXPECT_THAT(record.notes,
              testing::Contains("The run ended after 30.0 s, at the limit of 3 steps."));
}

TEST(Benchmark, ALatencyHasTheMeanCopiesOfTheTimedSteps) {
  ScriptedGpu gpu;
  const record::Record record =
      run_benchmark(gpu, one_dense_layer(),
                    {.training = {.forward_only = true, .latency = true}, .num_batches = 3});
  EXPECT_EQ(record.copy_in_seconds, 3);
  EXPECT_EQ(record.copy_out_seconds, 0.25);
  EXPECT_THAT(record.notes, testing::IsEmpty());
  EXPECT_THAT(report::summary_text(record), testing::HasSubstr("Latency:     min 10000.0, p50"));
  EXPECT_THAT(
      report::summary_text(record),
      testing::HasSubstr("3000.000 ms to copy in, 6750.000 ms to compute, 250.000 ms to copy out"));
}

TEST(Benchmark, TheTimeLeftInTheWarmUpIncludesTheTimedSteps) {
  ScriptedGpu gpu;
  std::vector<double> seconds_left;
  run_benchmark(gpu, one_dense_layer(), {.num_batches = 3, .num_warmup_batches = 2},
                {.advanced = [&](const Advance& advance) {
                  if (advance.done > 0) {
                    seconds_left.push_back(advance.seconds_left.value_or(-1));
                  }
                }});
  EXPECT_THAT(seconds_left, testing::ElementsAre(40, 30, 20, 10, 0));
}

TEST(Benchmark, AnInterruptKeepsTheStepsInFlight) {
  ScriptedGpu gpu;
  const record::Record record =
      run_benchmark(gpu, one_dense_layer(), {.num_warmup_batches = 0, .time_layers = true},
                    {.interrupted = [&] { return gpu.collected >= 2; }});
  EXPECT_FALSE(record.complete);
  EXPECT_EQ(record.step_seconds.size(), 5);
  EXPECT_EQ(gpu.collected, gpu.submitted);
  EXPECT_THAT(record.layers, testing::IsEmpty());
}

}  // namespace
}  // namespace cnnbench
