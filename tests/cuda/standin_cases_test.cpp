#include "plan/lower.h"
#include "tests/cuda/standin_fixture.h"
#include "tests/cuda/ways.h"

namespace cnnbench {
namespace {

using support::Case;

// The quick tests take every eighth case, in one way. The slow tests take all the rest.
constexpr size_t kQuickStride = 8;

std::vector<Case> quick_cases() {
  const std::vector<Case> all = support::cases();
  std::vector<Case> quick;
  for (size_t i = 0; i < all.size(); i += kQuickStride) {
    quick.push_back(all[i]);
  }
  return quick;
}

class StandinCases : public support::OnStandin, public testing::WithParamInterface<Case> {
 protected:
  // The number also decides how threads and branches are shuffled, and how work is tiled.
  static void expect_right_in_way(const Case& c, size_t number) {
    const std::vector<support::Way> ways = support::all_ways();
    insert_card(
        {.sm_count = 1 + static_cast<int>(number % 3) * 3, .block_us = number % 4 < 2 ? 0.1 : -0.5},
        number);
    const support::Way way = ways[number % ways.size()];
    const auto backend = cuda::open_backend(0);
    expect_no_recovery(*backend, c, way);
    support::expect_right(*backend, c, way);
  }

  // On a healthy card a recovery, such as passing over an engine, would hide a fault of ours.
  static void expect_no_recovery(Backend& backend, Case c, const support::Way& way) {
    const support::Without without(way.without);
    c.training.precision = way.precision;
    const Plan plan = lower(c.graph, c.training);
    EXPECT_THAT(backend.prepare(plan, {.fuse = way.fuse, .layout = way.layout})->choices().notes,
                testing::Each(testing::StartsWith("CNNBENCH_WITHOUT leaves out one_launch")));
  }

  // The same for a case in every run, and spread over the ways.
  static size_t first_way(const Case& c) {
    const std::vector<Case> all = support::cases();
    return std::ranges::find(all, c.name, &Case::name) - all.begin();
  }
};

TEST_P(StandinCases, AgreeWithTheReferenceInOneWay) {
  expect_right_in_way(GetParam(), first_way(GetParam()));
}

using SlowStandinCases = StandinCases;

TEST_P(SlowStandinCases, AgreeWithTheReferenceInEveryOtherWay) {
  const size_t ways_in_quick_tests = first_way(GetParam()) % kQuickStride == 0 ? 1 : 0;
  for (size_t way = ways_in_quick_tests; way < support::all_ways().size(); ++way) {
    expect_right_in_way(GetParam(), first_way(GetParam()) + way);
  }
}

using SlowStandinRandom = StandinCases;

TEST_F(SlowStandinRandom, GraphsAgreeWithTheReference) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    expect_right_in_way(support::random_case(seed), seed);
  }
}

TEST_F(SlowStandinRandom, GraphsThatMovePixelsAgreeWithTheReference) {
  for (uint64_t seed = support::kFirstPixelSeed; seed < support::kFirstPixelSeed + 22; ++seed) {
    expect_right_in_way(support::random_case(seed), seed);
  }
}

INSTANTIATE_TEST_SUITE_P(, StandinCases, testing::ValuesIn(quick_cases()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, SlowStandinCases, testing::ValuesIn(support::cases()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace cnnbench
