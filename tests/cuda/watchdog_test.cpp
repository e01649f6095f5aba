#include "harness/benchmark.h"
#include "models/net.h"
#include "tests/cuda/standin_fixture.h"

// The stand-in resets a card whose work between two queries passes its watchdog. A card from Pascal
// on gets no protection, so it shows here that the same work would be reset without it.
namespace cnnbench {
namespace {

class Watchdog : public support::OnStandin {
 protected:
  static constexpr double kLimitUs = 2000;

  void SetUp() override {
    OnStandin::SetUp();
    setenv("CNNBENCH_WATCHDOG_SECONDS", "0.002", 1);
  }

  void TearDown() override {
    unsetenv("CNNBENCH_WATCHDOG_SECONDS");
    OnStandin::TearDown();
  }

  static record::Record run(const Graph& graph, const Training& training) {
    return run_benchmark(
        *cuda::open_backend(0), {.name = "net", .graph = graph},
        {.training = training, .num_batches = 2, .num_warmup_batches = 0, .time_layers = true});
  }

  static auto fails_with(const std::string& phrase) {
    return testing::ThrowsMessage<Error>(testing::HasSubstr(phrase));
  }
};

TEST_F(Watchdog, ALongStepIsLaunchedInPartsAndAResetIsNamed) {
  zoo::Net net({4, 4, 4});
  for (int i = 0; i < 12; ++i) {
    net.conv_relu(4, zoo::square(3));
  }
  const Graph graph = net.classify(2);
  insert_card({.compute_capability = 52});
  const record::Record unwatched = run(graph, {.batch_size = 1});
  EXPECT_GT(unwatched.step_seconds[0], kLimitUs / 1e6);

  insert_card({.compute_capability = 52, .watchdog_us = kLimitUs});
  const record::Record watched = run(graph, {.batch_size = 1});
  EXPECT_EQ(watched.loss, unwatched.loss);
  EXPECT_THAT(watched.notes, testing::Contains(testing::HasSubstr("near the watchdog's 0.002 s")));
  EXPECT_LT(standin::counters().longest_batch_us, kLimitUs / 2);

  insert_card({.compute_capability = 61, .watchdog_us = kLimitUs});
  EXPECT_THAT([&] { run(graph, {.batch_size = 1}); }, fails_with("watchdog stopped work"));
}

TEST_F(Watchdog, IsNamedAsALikelyCauseOfALostCard) {
  const support::Case c = named_case("conv_3x3");
  insert_card({.compute_capability = 75, .watchdog_us = 1e9});
  standin::faults().device_lost_at_graph_launch = 1;
  EXPECT_THAT([&] { run(c.graph, c.training); },
              fails_with("likely cause: The display's watchdog"));
}

using SlowWatchdog = Watchdog;

TEST_F(SlowWatchdog, APoorEngineIsFoundOutOnAPartOfTheBatch) {
  zoo::Net net({33, 33, 32});
  net.bare_conv(32, zoo::square(3));
  const Graph graph = net.classify(2);
  const auto run_on = [&](int compute_capability, double time_factor) {
    std::filesystem::remove_all(cache);
    insert_card({.compute_capability = compute_capability, .block_us = 0, .watchdog_us = kLimitUs});
    standin::faults().slow_engine = time_factor < 1 ? 2 : -1;
    standin::quirks().engine_time_factor = time_factor;
    run(graph, {.batch_size = 4, .forward_only = true});
  };
  run_on(52, 0.05);
  EXPECT_GT(standin::counters().engine_runs[2], 0);
  EXPECT_THAT([&] { run_on(52, 4); }, fails_with("comes near this card's watchdog"));
  EXPECT_THAT([&] { run_on(61, 0.05); }, fails_with("watchdog stopped work"));
}

}  // namespace
}  // namespace cnnbench
