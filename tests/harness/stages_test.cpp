#include "harness/stages.h"

#include <gmock/gmock.h>

#include <map>
#include <numeric>

#include "backend/reference/reference_backend.h"
#include "kernels/shuffle.h"
#include "models/net.h"
#include "tests/support/tampered_backend.h"

namespace cnnbench {
namespace {

std::vector<uint32_t> epoch_order(uint64_t key, uint64_t epoch, uint32_t count) {
  std::vector<uint32_t> order(count);
  for (uint32_t i = 0; i < count; ++i) {
    order[i] = kernels::drawn_image(key, epoch * count + i, count);
  }
  return order;
}

TEST(Shuffle, EachEpochTakesEveryImageOnce) {
  for (const uint32_t count : {1, 2, 3, 4, 5, 15, 16, 17, 1000, 4096, 4097, 60000}) {
    std::vector<uint32_t> all(count);
    std::iota(all.begin(), all.end(), 0);
    for (const uint64_t epoch : {0, 1, 1 << 20}) {
      std::vector<uint32_t> order = epoch_order(count, epoch, count);
      std::ranges::sort(order);
      EXPECT_EQ(order, all) << count << " images, epoch " << epoch;
    }
  }
}

// Files sorted by class are common. Each tenth of the set has 1,000 +/- 30 of 10,000 fair draws.
TEST(Shuffle, TheFirstBatchesOfEachEpochAndSeedAreFairDrawsOfTheirOwn) {
  EXPECT_NE(epoch_order(1, 0, 100), epoch_order(1, 1, 100));
  EXPECT_NE(epoch_order(1, 0, 100), epoch_order(2, 0, 100));
  std::array<int, 10> draws{};
  for (uint64_t epoch = 0; epoch < 100; ++epoch) {
    for (uint64_t i = 0; i < 100; ++i) {
      ++draws[kernels::drawn_image(1, epoch * 60000 + i, 60000) / 6000];
    }
  }
  EXPECT_THAT(draws, testing::Each(testing::AllOf(testing::Gt(880), testing::Lt(1120))));
}

// At a rate of zero, fine-tuning's update shows the weights that it started from.
TEST(Stages, EachTrainsOneLayerAndFineTuningStartsFromThemAll) {
  zoo::Net net({.channels = 6});
  net.dense_relu(5);
  net.dense_relu(4);
  const Model model{.name = "stack", .graph = net.classify(3)};
  std::map<int, Weights> updated;
  const auto reference = open_reference_backend();
  const auto watched = support::tampered(
      *reference, [&](const Plan& plan, const Op&, TensorId id, std::vector<float>& values) {
        if (plan.tensors[id].role == Role::kParameter) {
          const auto* pretrain = std::get_if<objective::Pretrain>(&plan.training.objective);
          updated[pretrain != nullptr ? pretrain->layer : 0][plan.tensors[id].name] = values;
        }
      });
  const BenchmarkSettings settings{.training = {.optimizer = {.schedule = {.rates = {0}}}},
                                   .num_batches = 3,
                                   .num_warmup_batches = 0};

  EXPECT_EQ(run_stages(*watched, model, settings, 0.1).size(), 3);

  for (const LayerId layer : {1, 3}) {
    const std::string& name = model.graph[layer].name;
    EXPECT_EQ(updated[layer].size(), 3);
    EXPECT_THAT(updated[layer].at(name + ".bias"), testing::Contains(testing::Ne(0)));
    for (const char* suffix : {".weight", ".bias"}) {
      EXPECT_EQ(updated[0].at(name + suffix), updated[layer].at(name + suffix));
    }
  }
}

}  // namespace
}  // namespace cnnbench
