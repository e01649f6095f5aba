#include <fstream>
#include <sstream>

#include "check/check.h"
#include "harness/benchmark.h"
#include "harness/steps/setup.h"
#include "plan/lower.h"
#include "tests/cuda/standin_fixture.h"
#include "tests/support/agreement.h"

namespace cnnbench {
namespace {

using testing::Contains;
using testing::HasSubstr;

// Each fault must end in a whole run whose record notes the recovery, or in an error with the right
// exit status and no record.
class Faults : public support::OnStandin {
 protected:
  // A Tesla P40, whose fastest engine is not ruled out in fp32.
  static void insert_card() { OnStandin::insert_card({.compute_capability = 61}); }

  void SetUp() override {
    OnStandin::SetUp();
    insert_card();
  }

  static support::Case small_case() { return named_case("conv_3x3"); }

  static record::Record benchmark() {
    const support::Case c = small_case();
    const BenchmarkSettings settings{
        .training = c.training, .num_batches = 4, .num_warmup_batches = 1};
    return run_benchmark(*cuda::open_backend(0), {.name = c.name, .graph = c.graph}, settings);
  }

  static void expect_failure(Status status, const std::string& phrase) {
    try {
      benchmark();
      ADD_FAILURE() << "the run gave a figure";
    } catch (const Error& error) {
      EXPECT_EQ(error.status(), status) << error.what();
      EXPECT_THAT(error.what(), HasSubstr(phrase));
    }
  }

  static void expect_recovery(const std::vector<double>& healthy_loss, const std::string& note) {
    const record::Record record = benchmark();
    EXPECT_TRUE(record.complete);
    EXPECT_EQ(record.device.kind, "gpu");
    EXPECT_THAT(record.notes, Contains(HasSubstr(note)));
    EXPECT_THAT(record.loss, testing::Pointwise(testing::DoubleNear(1e-4), healthy_loss));
  }

  // Leaves the stand-in fresh, and the tuning cache as `warm` says.
  std::vector<double> healthy_loss(bool warm = false) {
    std::vector<double> loss = benchmark().loss;
    healthy = standin::counters();
    insert_card();
    if (!warm) {
      std::filesystem::remove_all(cache);
    }
    return loss;
  }

  std::filesystem::path cache_file() const { return *std::filesystem::directory_iterator(cache); }

  std::string cache_text() const {
    std::ostringstream text;
    text << std::ifstream(cache_file()).rdbuf();
    return text.str();
  }

  standin::Counters healthy;
};

TEST_F(Faults, EachAllocationThatFailsIsOutOfMemory) {
  healthy_loss();
  ASSERT_GT(healthy.allocations, 5);
  for (int64_t allocation = 1; allocation <= healthy.allocations; ++allocation) {
    SCOPED_TRACE(allocation);
    std::filesystem::remove_all(cache);
    insert_card();
    standin::faults().failed_allocation = allocation;
    expect_failure(Status::kOutOfMemory, "--batch_size");
  }
}

TEST_F(Faults, NoEngineNamesTheShape) {
  standin::faults().no_convolution_engine = true;
  expect_failure(Status::kDevice, "cuDNN has no engine for the forward of ");
}

TEST_F(Faults, AFastestEngineThatIsWrongIsPassedOver) {
  const std::vector<double> loss = healthy_loss();
  standin::faults().wrong_engines = standin::WrongEngines::kFastest;
  expect_recovery(loss, "was passed over where its result differed");
}

TEST_F(Faults, AWrongCrossCheckEngineIsOverruledByTheReference) {
  const std::vector<double> loss = healthy_loss();
  standin::faults().wrong_engines = standin::WrongEngines::kAllButFastest;
  expect_recovery(loss, "which the fp64 reference confirmed");
  EXPECT_THAT(cache_text(), testing::Not(testing::ContainsRegex("\tcuDNN [12]")));
}

// The results have many more values than the reference samples by itself.
TEST_F(Faults, OneWrongValueIsFoundWhereTheEnginesDiffer) {
  standin::faults().wrong_engines = standin::WrongEngines::kFastestInOneValue;
  support::Case c = small_case();
  c.training.batch_size = 32;
  cuda::open_backend(0)->prepare(lower(c.graph, c.training), {});
  EXPECT_THAT(cache_text(), testing::Not(HasSubstr("\tcuDNN 3\t")));
}

// It gets a second run only where a lost time slice could explain the first.
TEST_F(Faults, AnEngineAHundredTimesTooSlowRunsOnceOrTwiceForEachProduct) {
  for (const auto& [time_factor, runs] : {std::pair(1, 2), {20, 1}}) {
    std::filesystem::remove_all(cache);
    insert_card();
    standin::faults().slow_engine = 3;
    standin::quirks().engine_time_factor = time_factor;
    benchmark();
    const auto products = std::ranges::count(cache_text(), '\n') - 2;
    EXPECT_GT(standin::counters().engine_runs[3], 0);
    EXPECT_LE(standin::counters().engine_runs[3], runs * products);
  }
}

TEST_F(Faults, AScheduleThatRacesIsNotAdopted) {
  const std::vector<double> loss = healthy_loss();
  standin::faults().side_stream_races = true;
  expect_recovery(loss, "without a side stream, since its gradients then differ");
  const support::Case c = small_case();
  EXPECT_THAT(check_step(*cuda::open_backend(0), c.graph, c.training).failures,
              Contains(HasSubstr("with a side stream, the step's gradients are wrong")));
}

// The library's own copy of the runtime meets the error, so ours has no record of it.
TEST_F(Faults, ADeviceLostInsideCudnnIsNamedAsLost) {
  standin::faults().device_lost_at_cudnn_execution = 1;
  expect_failure(Status::kDevice,
                 "The GPU is lost to this run; 'dmesg | grep Xid' may say why. It "
                 "happened in cuDNN 1");
}

TEST_F(Faults, BatchNormInOneLaunchIsPassedOverWhereItIsWrong) {
  OnStandin::insert_card({.compute_capability = 90});
  standin::faults().barriers_clear_dynamic_shared_memory = true;
  support::Case c = named_case("batch_norm_unscaled_16");
  c.training.precision = Precision::kTf32;
  const auto backend = cuda::open_backend(0);
  const Plan plan = lower(c.graph, c.training);
  const Choices choices = backend->prepare(plan, {})->choices();
  EXPECT_THAT(choices.notes, Contains(HasSubstr("A faster batch norm was passed over")));
  EXPECT_THAT(choices.faults, Contains(HasSubstr("gave a wrong result")));
  EXPECT_EQ(backend->prepare(plan, {})->choices().faults, choices.faults) << "with a warm cache";
  support::expect_training_agrees(*backend, c, Precision::kTf32);
}

TEST_F(Faults, EnginesThatAreAllWrongGiveNoFigure) {
  standin::faults().wrong_engines = standin::WrongEngines::kAll;
  expect_failure(Status::kDevice, "agrees with the fp64 reference");
}

TEST_F(Faults, WithoutCaptureStepsAreLaunchedCallByCall) {
  const std::vector<double> loss = healthy_loss();
  standin::faults().capture_fails = true;
  expect_recovery(loss, "call by call");
  const support::Case c = small_case();
  const Plan plan = lower(c.graph, c.training);
  EXPECT_THAT(set_up(*cuda::open_backend(0), plan, {})->time_fused_ops(),
              testing::Each(testing::Gt(0)));
}

TEST_F(Faults, ADeviceLostAtAnyLaunchGivesNoFigure) {
  healthy_loss();
  for (const int64_t launch : {int64_t{1}, healthy.graph_launches / 2, healthy.graph_launches}) {
    std::filesystem::remove_all(cache);
    insert_card();
    standin::faults().device_lost_at_graph_launch = launch;
    expect_failure(Status::kDevice, "The GPU is lost");
  }
}

TEST_F(Faults, ALostDeviceOrAHangInAnyStepGivesNoFigure) {
  healthy_loss(true);
  healthy_loss(true);
  setenv("CNNBENCH_GPU_TIMEOUT", "0.05", 1);
  for (int64_t launch = 1; launch <= healthy.graph_launches; ++launch) {
    SCOPED_TRACE(launch);
    insert_card();
    standin::faults().device_lost_at_graph_launch = launch;
    expect_failure(Status::kDevice, "The GPU is lost");
    insert_card();
    standin::faults().hang_at_graph_launch = launch;
    expect_failure(Status::kDevice, "the GPU hangs");
  }
  unsetenv("CNNBENCH_GPU_TIMEOUT");
}

TEST_F(Faults, AnEngineThatLosesTheDeviceIsNamedAndCanBeLeftOut) {
  standin::faults().device_lost_at_graph_launch = 1;
  expect_failure(Status::kDevice, "It happened in cuDNN 1, in the forward");
  insert_card();
  setenv("CNNBENCH_SKIP_ENGINES", "1,3", 1);
  benchmark();
  unsetenv("CNNBENCH_SKIP_ENGINES");
  EXPECT_THAT(cache_text(), HasSubstr("\tcuDNN 2 "));
  EXPECT_THAT(cache_text(), testing::Not(testing::ContainsRegex("\tcuDNN [13]\t")));
}

TEST_F(Faults, AWarmCacheTimesNothing) {
  const std::vector<double> loss = healthy_loss(true);
  EXPECT_EQ(benchmark().loss, loss);
  EXPECT_EQ(standin::counters().allocations, 2);
}

TEST_F(Faults, ADamagedCacheIsReplaced) {
  const std::vector<double> loss = healthy_loss(true);
  const std::string good = cache_text();
  std::string altered = good;
  altered.at(altered.find("\tcuDNN ") + 7) ^= 1;
  for (const std::string& text : {std::string(), good.substr(0, good.size() / 2), altered,
                                  std::string("\xFF\xFE\0\0\x01", 5)}) {
    std::ofstream(cache_file()) << text;
    expect_recovery(loss, "Engines were timed again");
    EXPECT_THAT(benchmark().notes, testing::Not(Contains(HasSubstr("timed again"))));
  }
}

// The card's name is the same, as it would be under a driver that hides the change.
TEST_F(Faults, ACacheThatNamesEnginesNoLongerOfferedIsRenewed) {
  const support::Case c = small_case();
  OnStandin::insert_card({.compute_capability = 90});
  support::expect_training_agrees(*cuda::open_backend(0), c, Precision::kFp16);
  insert_card();
  Training training = c.training;
  training.precision = Precision::kFp16;
  const BenchmarkSettings settings{.training = training,
                                   .num_batches = 1,
                                   .num_warmup_batches = 0,
                                   .prepare = {.layout = LayoutRequest::kNhwc}};
  EXPECT_THAT(
      run_benchmark(*cuda::open_backend(0), {.name = c.name, .graph = c.graph}, settings).notes,
      Contains(HasSubstr("no longer offered")));
}

TEST_F(Faults, ACacheThatCannotBeWrittenIsANote) {
  const std::vector<double> loss = healthy_loss();
  std::ofstream(cache) << "a file where the folder should be";
  expect_recovery(loss, "not kept for the next run");
}

}  // namespace
}  // namespace cnnbench
