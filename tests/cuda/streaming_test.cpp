#include "backend/reference/reference_backend.h"
#include "harness/benchmark.h"
#include "tests/cuda/standin_fixture.h"
#include "tests/support/agreement.h"

// The stand-in runs queued work as late as it may and in any order that the streams allow. So an
// upload that raced with a step, or a slot that was refilled too soon, would change a loss.
namespace cnnbench {
namespace {

class Streaming : public support::OnStandin {
 protected:
  Streaming() {
    model.graph.add("conv", layer::Conv{.filters = 8, .window = {.kernel = {3, 3}}});
    model.graph.add("norm", layer::BatchNorm{});
    model.graph.add("drop", layer::Dropout{});
    model.graph.add("out", layer::Dense{.units = 7});
    ImageSet set{4, 4, 3};
    for (int i = 0; i < 23 * 48; ++i) {
      set.bytes.push_back(kernels::random_bits(1, i));
      set.labels.resize(i / 48 + 1, i / 48 % 7);
    }
    const Normalisation normalisation{{100, 120, 140}, {50, 60, 70}};
    const ImageSourcePointer source = resident_source(std::make_shared<ImageSet>(set));
    settings = {.training = {.batch_size = 3,
                             .optimizer = {UpdateMethod::kAdam},
                             .input = {.stream = normalisation}},
                .num_batches = 8,
                .num_warmup_batches = 0,
                .prepare = {.deterministic = true},
                .data = {"", "", source, source, normalisation, {.distortions = true}}};
  }

  record::Record on_card(const BenchmarkSettings& run, uint64_t seed = 1) {
    insert_card({.sm_count = 2}, seed);
    return run_benchmark(*cuda::open_backend(0), model, run);
  }

  void expect_halves_make_the_whole() {
    const std::vector<double> whole = on_card(settings).loss;
    TrainDir folder(cache / to_string(settings.training.precision), model, settings.training);
    BenchmarkSettings half = settings;
    half.num_batches = 4;
    half.saves.train_dir = &folder;
    std::vector<double> losses = on_card(half).loss;
    last = folder.load_newest().value_or(Checkpoint{});
    half.checkpoint = &last;
    half.training.start = last.state;
    std::ranges::copy(on_card(half).loss, std::back_inserter(losses));
    EXPECT_EQ(losses, whole);
  }

  Model model{.name = "m", .graph = Graph({4, 4, 3})};
  BenchmarkSettings settings;
  Checkpoint last;
};

TEST_F(Streaming, NoUploadRacesWithAStep) {
  settings.mode = Mode::kTrainingWithEvaluation;
  settings.evaluations.after_steps = {5};
  BenchmarkSettings exact = settings;
  exact.training.precision = Precision::kFp64;
  const record::Record expected = run_benchmark(*open_reference_backend(), model, exact);
  for (uint64_t seed = 1; seed <= 4; ++seed) {
    const record::Record run = on_card(settings, seed);
    EXPECT_THAT(run.loss, testing::Pointwise(testing::DoubleNear(1e-3), expected.loss));
    EXPECT_EQ(run.test_top_5_accuracy, expected.test_top_5_accuracy);
    EXPECT_EQ(run.test_images, 23);
    EXPECT_GT(run.input_wait_seconds, 0);
    EXPECT_THAT(run.notes, testing::Not(testing::Contains(testing::HasSubstr("call by call"))));
  }
}

TEST_F(Streaming, ALatencyHasTheSameResultsAndTimesBothCopies) {
  settings.training.forward_only = true;
  const record::Record overlapped = on_card(settings);
  settings.training.latency = true;
  const record::Record run = on_card(settings, 2);
  EXPECT_EQ(run.loss, overlapped.loss);
  EXPECT_GT(run.copy_in_seconds, 0);
  EXPECT_GT(run.copy_out_seconds, 0);
}

TEST_F(Streaming, FoldedWeightsFollowTheParameters) {
  insert_card({.sm_count = 2});
  support::expect_weights_are_prepared_again(*cuda::open_backend(0));
}

TEST_F(Streaming, FourStepsAndFourMoreAreEightToTheBit) {
  expect_halves_make_the_whole();
}

TEST_F(Streaming, AnAutomaticLossScaleResumesToo) {
  settings.training.precision = Precision::kFp16;
  OptimizerSettings& scaled = settings.training.optimizer.settings;
  scaled.fp16_loss_scale = 0x1p19;
  scaled.fp16_enable_auto_loss_scale = true;
  scaled.fp16_inc_loss_scale_every_n = 3;
  expect_halves_make_the_whole();
  EXPECT_GT(last.state.skipped_steps, 0);
  EXPECT_LT(last.state.loss_scale, 0x1p19);
}

}  // namespace
}  // namespace cnnbench
