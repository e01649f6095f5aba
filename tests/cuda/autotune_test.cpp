#include <fstream>

#include "backend/cuda/autotune/graph_timer.h"
#include "backend/cuda/autotune/tuning_cache.h"
#include "harness/steps/setup.h"
#include "models/net.h"
#include "plan/lower.h"
#include "tests/cuda/standin_fixture.h"
#include "tests/cuda/ways.h"

// How engines, batch norms and schedules are chosen on healthy cards of several kinds.
namespace cnnbench {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

class Autotune : public support::OnStandin {
 protected:
  void TearDown() override {
    unsetenv("CNNBENCH_TUNING_SECONDS");
    OnStandin::TearDown();
  }

  static Plan lowered(const std::string& name, Precision precision) {
    support::Case c = named_case(name);
    c.training.precision = precision;
    return lower(c.graph, c.training);
  }

  static Choices prepared(const Plan& plan) {
    return cuda::open_backend(0)->prepare(plan, {})->choices();
  }

  static std::vector<std::string> engines_of(const Choices& choices) {
    std::vector<std::string> engines;
    for (const FusedOp& fused_op : choices.fused_ops) {
      engines.push_back(fused_op.engine);
    }
    return engines;
  }

  // Only the engine that the stand-in compiles is left, so that even a small product takes it.
  static Choices prepared_with_compiling(const Plan& plan) {
    insert_card();
    standin::quirks().fastest_is_compiled = true;
    setenv("CNNBENCH_SKIP_ENGINES", "0,1,2,3", 1);
    const auto backend = cuda::open_backend(0);
    Choices choices = set_up(*backend, plan, {})->choices();
    unsetenv("CNNBENCH_SKIP_ENGINES");
    return choices;
  }
};

TEST_F(Autotune, TheNaiveEngineIsTimedWhereItIsListedAndIsTheLastResort) {
  const Plan plan = lowered("conv_3x3", Precision::kFp32);
  prepared(plan);
  EXPECT_EQ(standin::counters().engine_runs[0], 0);
  std::filesystem::remove_all(cache);
  standin::quirks().naive_engine_place = 3;
  prepared(plan);
  EXPECT_GT(standin::counters().engine_runs[0], 0);
  insert_card();
  setenv("CNNBENCH_SKIP_ENGINES", "1,2,3,4", 1);
  EXPECT_THAT(engines_of(prepared(plan)), Contains("cuDNN 0"));
  unsetenv("CNNBENCH_SKIP_ENGINES");
}

TEST_F(Autotune, TheFirstChoiceIsCompiledAndTimedWithNoTimeAndOnTheSmallestProblem) {
  setenv("CNNBENCH_TUNING_SECONDS", "0", 1);
  const Plan plan = lowered("conv_depthwise", Precision::kFp16);
  standin::quirks() = {.fastest_is_compiled = true, .fastest_leads = true};
  EXPECT_THAT(engines_of(prepared(plan)), Contains("cuDNN 4"));
  EXPECT_EQ(standin::counters().engine_runs[1], 0);
  // Here cuBLASLt's first choice comes before it.
  std::filesystem::remove_all(cache);
  insert_card();
  standin::quirks().naive_engine_place = 0;
  prepared(lowered("conv_1x1", Precision::kFp16));
  EXPECT_GT(standin::counters().engine_runs[0], 0);
  EXPECT_EQ(standin::counters().engine_runs[4], 0);
}

TEST_F(Autotune, PlainProblemsAreTunedBeforeEpiloguesWhichGetNoFallback) {
  std::vector<std::string> tuned;
  const auto note = [&](const std::string& line) {
    if (line.starts_with("Tuning ")) {
      tuned.push_back(line);
    }
  };
  setenv("CNNBENCH_SKIP_ENGINES", "1,2,3,4", 1);
  const Plan plan = lowered("resnet_v1", Precision::kFp16);
  const Choices choices = cuda::open_backend(0)->prepare(plan, {.progress = note})->choices();
  unsetenv("CNNBENCH_SKIP_ENGINES");
  const auto is_plain = [](const std::string& line) { return line.find(" with ") == line.npos; };
  EXPECT_FALSE(std::ranges::all_of(tuned, is_plain));
  EXPECT_TRUE(std::ranges::is_partitioned(tuned, is_plain));
  for (const FusedOp& op : choices.fused_ops) {
    EXPECT_TRUE(!op.engine.starts_with("cuDNN") || op.group.end == op.group.first + 1);
  }
}

TEST_F(Autotune, AProblemThatPaidForLoadingGetsTheTimeThatIsLeft) {
  const Plan plan = lowered("resnet_v1", Precision::kFp32);
  const std::vector<std::string> unhurried = engines_of(prepared(plan));
  std::filesystem::remove_all(cache);
  insert_card();
  standin::quirks().loading_us = 5e6;
  const Choices choices = prepared(plan);
  EXPECT_EQ(engines_of(choices), unhurried);
  EXPECT_THAT(choices.notes, testing::IsEmpty());
}

TEST_F(Autotune, ADgradWithUnevenPaddingMayRunOnAPaddedInput) {
  for (const Precision precision : {Precision::kFp32, Precision::kFp16}) {
    // The second turn loads the engines from the cache.
    for (int turn = 0; turn < 2; ++turn) {
      insert_card();
      standin::quirks() = {
          .fastest_is_compiled = true, .fastest_leads = true, .uneven_padding_is_slow = true};
      zoo::Net net({8, 6, 8});
      net.conv_relu(8, zoo::square(3));
      net.bare_conv(8, zoo::square(3, 2, Margins{0, 1, 0, 1}));
      const support::Case c{"uneven", net.classify(2), {.batch_size = 3, .precision = precision}};
      const Plan plan = lower(c.graph, c.training);
      EXPECT_EQ(
          std::ranges::count_if(engines_of(prepared(plan)),
                                [](const auto& name) { return name.ends_with("padded input)"); }),
          1);
      EXPECT_EQ(standin::counters().compilations > 0, turn == 0 && precision == Precision::kFp16);
      support::expect_check_passes(*cuda::open_backend(0), c, precision);
    }
  }
}

// Slices this short hit every sample of some engines, so that no number of samples would do.
TEST_F(Autotune, ChoicesMadeOnADisturbedCardDoNotOutliveTheDisturbance) {
  const Plan plan = lowered("resnet_v1", Precision::kFp16);
  const auto is_disturbed = Contains(HasSubstr("The card had other work"));
  const Choices fresh = prepared(plan);
  const int64_t fresh_allocations = standin::counters().allocations;
  ASSERT_THAT(fresh.notes, testing::IsEmpty());
  int misled = 0;
  for (const double slice_us : {170, 700}) {
    SCOPED_TRACE(slice_us);
    std::filesystem::remove_all(cache);
    const auto prepared_beside_a_neighbour = [&] {
      insert_card();
      standin::faults().slice_us = slice_us;
      standin::faults().lost_us = 30'000;
      return prepared(plan);
    };
    const Choices disturbed = prepared_beside_a_neighbour();
    EXPECT_THAT(disturbed.notes, is_disturbed);
    misled += engines_of(disturbed) != engines_of(fresh) ? 1 : 0;

    // Each trial allocates once. While the neighbour stays, only a few are repeated.
    EXPECT_THAT(prepared_beside_a_neighbour().notes, is_disturbed);
    EXPECT_LT(standin::counters().allocations, fresh_allocations / 2);

    insert_card();
    const Choices idle = prepared(plan);
    EXPECT_EQ(engines_of(idle), engines_of(fresh));
    EXPECT_THAT(idle.notes, testing::IsEmpty());
    insert_card();
    prepared(plan);
    EXPECT_EQ(standin::counters().allocations, 0);
  }
  EXPECT_GT(misled, 0);
}

TEST_F(Autotune, OneLostSliceDropsNoEngine) {
  const Plan plan = lowered("conv_3x3", Precision::kFp32);
  const std::vector<std::string> fresh = engines_of(prepared(plan));
  for (int slice_us = 3000; slice_us < 9000; slice_us += 770) {
    std::filesystem::remove_all(cache);
    insert_card();
    standin::faults().slice_us = slice_us;
    standin::faults().lost_us = 30'000;
    EXPECT_EQ(engines_of(prepared(plan)), fresh) << slice_us;
  }
}

// With one family of engines the reference alone judges, so a fault in its indexing would show.
TEST_F(Autotune, TheReferenceConfirmsALoneEngineInBothLayouts) {
  setenv("CNNBENCH_SKIP_ENGINES", "0,2,3,4", 1);
  for (const char* name :
       {"conv_padded_below_and_left", "conv_groups_2", "conv_3x1_uneven_strides"}) {
    for (const Precision precision : {Precision::kFp32, Precision::kBf16}) {
      EXPECT_THAT(prepared(lowered(name, precision)).notes, testing::IsEmpty()) << name;
    }
  }
  standin::faults().wrong_engines = standin::WrongEngines::kAll;
  EXPECT_THROW(prepared(lowered("conv_3x3", Precision::kFp32)), Error);
  unsetenv("CNNBENCH_SKIP_ENGINES");
}

TEST_F(Autotune, AnEngineWithNarrowSumsWinsIn16BitsIfItIsAccurate) {
  const support::Without without("epilogues");
  const auto wins = [&](Precision precision, double error) {
    std::filesystem::remove_all(cache);
    standin::quirks().narrow_sums = error;
    const Choices choices = prepared(lowered("conv_3x3", precision));
    EXPECT_THAT(choices.notes, testing::SizeIs(1)) << "only that epilogues are left out";
    return std::ranges::count(engines_of(choices), "cuDNN 4") > 0;
  };
  EXPECT_TRUE(wins(Precision::kFp16, 2e-4));
  EXPECT_FALSE(wins(Precision::kFp16, 1.6e-3));
  EXPECT_FALSE(wins(Precision::kTf32, 0));
}

TEST_F(Autotune, AWarmStartCompilesNothing) {
  const Plan plan = lowered("conv_3x3", Precision::kFp16);
  const std::vector<std::string> engines = engines_of(prepared_with_compiling(plan));
  ASSERT_GT(standin::counters().compilations, 0);
  EXPECT_EQ(engines_of(prepared_with_compiling(plan)), engines);
  EXPECT_EQ(standin::counters().compilations, 0);

  // cuDNN does not notice damage inside a plan's code.
  for (const auto& file : std::filesystem::directory_iterator(cache)) {
    if (file.path().filename().string().starts_with("plan-")) {
      std::fstream(file.path()) << '1';
      std::ofstream(file.path(), std::ios::app) << '1';
    }
  }
  EXPECT_EQ(engines_of(prepared_with_compiling(plan)), engines);
  EXPECT_GT(standin::counters().compilations, 0);
  prepared_with_compiling(plan);
  EXPECT_EQ(standin::counters().compilations, 0);
}

// Each engine takes 0.1 s or more here, which is slower than a GTX 970 on ResNet-50 at batch 64.
TEST_F(Autotune, TheBudgetBoundsTheFirstRunAndALargerOneSearchesOn) {
  const Plan plan = lowered("resnet_v1", Precision::kFp32);
  const auto first_run_seconds = [&](const testing::Matcher<std::vector<std::string>>& notes) {
    insert_card({.compute_capability = 52});
    standin::quirks().engine_time_factor = 2200;
    std::vector<std::string> shown;
    const PrepareOptions options{
        .progress = [&](const std::string& line) { shown.push_back(line); }};
    EXPECT_THAT(cuda::open_backend(0)->prepare(plan, options)->choices().notes, notes);
    if (standin::elapsed_seconds() > 1) {
      EXPECT_THAT(shown,
                  Contains(testing::ContainsRegex("^Tuning 1 of [0-9]{2}, about .* left: ")));
    }
    return standin::elapsed_seconds();
  };
  const auto was_cut_short = Contains(HasSubstr("CNNBENCH_TUNING_SECONDS"));
  const double bounded = first_run_seconds(was_cut_short);
  EXPECT_GT(bounded, 30);
  EXPECT_LT(bounded, 50);
  EXPECT_EQ(first_run_seconds(was_cut_short), 0);
  setenv("CNNBENCH_TUNING_SECONDS", "1000", 1);
  EXPECT_GT(first_run_seconds(Not(was_cut_short)), 50);
  setenv("CNNBENCH_TUNING_SECONDS", "1 minute", 1);
  EXPECT_THAT([&] { prepared(plan); }, testing::ThrowsMessage<Error>(HasSubstr("'1 minute'")));
}

// As when the ranks of a job tune at the same time and share the cache's file.
TEST_F(Autotune, AnotherProcessCannotChangeAChoiceThatWasMade) {
  const DeviceInfo card{DeviceKind::kGpu, "a card"};
  cuda::TuningCache ours(card);
  cuda::TuningCache theirs(card);
  ours.enter("fused", {"cuDNN 4"});
  theirs.enter("fused", {""});
  ours.enter("another", {"cuDNN 1"});
  EXPECT_EQ(ours.find("fused")->engine, "cuDNN 4");
}

// The stand-in fails any wait for a block that CUDA does not guarantee to be resident.
TEST_F(Autotune, BlocksWaitForEachOtherOnlyInAClusterOrACooperativeGrid) {
  const auto launches = [&](standin::Card card) {
    card.block_us = -0.1;
    std::filesystem::remove_all(cache);
    insert_card(card);
    support::expect_check_passes(*cuda::open_backend(0), named_case("paired_norms_40"),
                                 Precision::kBf16);
    return std::pair(standin::counters().cluster_launches > 0,
                     standin::counters().cooperative_launches > 0);
  };
  EXPECT_EQ(launches({.compute_capability = 90}), std::pair(true, false));
  // So few blocks are resident that each group takes several tiles.
  EXPECT_EQ(launches({.compute_capability = 80, .sm_count = 6, .resident_blocks_per_sm = 1}),
            std::pair(false, true));
  // As in a small MIG instance, which refuses the clusters.
  EXPECT_EQ(launches({.compute_capability = 90, .max_cluster_blocks = 1}), std::pair(false, false));
}

TEST_F(Autotune, SmallBlocksWinWhereTheyAreFaster) {
  const support::Without without("one_launch");
  const Plan plan = lowered("paired_norms_40", Precision::kBf16);
  EXPECT_THAT(engines_of(prepared(plan)), Not(Contains(HasSubstr("blocks per SM"))));
  std::filesystem::remove_all(cache);
  insert_card({.block_us = -0.5});
  EXPECT_THAT(engines_of(prepared(plan)), Contains(HasSubstr("blocks per SM")));
  support::expect_check_passes(*cuda::open_backend(0), named_case("paired_norms_40"),
                               Precision::kBf16);
}

TEST_F(Autotune, StatisticsInNoFixedOrderCostNeitherTheScheduleNorCheck) {
  const support::Without without("one_launch");
  standin::quirks().statistics_vary = true;
  const Plan plan = lowered("resnet_v1", Precision::kFp16);
  const auto backend = cuda::open_backend(0);
  const auto executable = set_up(*backend, plan, {});
  const auto gradients_of_a_frozen_step = [&] {
    executable->raise_clocks(1e-3);
    const auto tensor = std::ranges::find(plan.tensors, "grad.conv1.weight", &Tensor::name);
    return executable->read(static_cast<TensorId>(tensor - plan.tensors.begin()));
  };
  EXPECT_EQ(gradients_of_a_frozen_step(), gradients_of_a_frozen_step());
  const Choices& choices = executable->choices();
  EXPECT_THAT(choices.notes, testing::SizeIs(1)) << "only that one_launch is left out";
  EXPECT_THAT(engines_of(choices), Contains(testing::EndsWith("side stream")));
  support::expect_check_passes(*backend, named_case("resnet_v1"), Precision::kFp16);
}

TEST_F(Autotune, ShortWorkIsTimedBehindAnotherLaunch) {
  const cuda::Stream stream = cuda::make_stream();
  cuda::GraphTimer timer(
      stream.get(), [] {}, true);
  timer.measure();
  EXPECT_EQ(standin::counters().graph_launches, 2);
}

TEST_F(Autotune, APooledNormTakesGammasOfAnySign) {
  const auto backend = cuda::open_backend(0);
  support::expect_pooled_norm_takes_any_gamma(*backend, Precision::kFp16, LayoutRequest::kNhwc);
  support::expect_pooled_norm_takes_any_gamma(*backend, Precision::kFp32, LayoutRequest::kNchw);
}

}  // namespace
}  // namespace cnnbench
