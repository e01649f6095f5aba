#include "analysis/change_points.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>
#include <random>

#include "analysis/line_sums.h"
#include "analysis/trend.h"

namespace cnnbench::analysis {
namespace {

constexpr int kHistories = 1000;
constexpr size_t kNights = 60;

using TrueSpeed = std::function<double(size_t night)>;

// Invented nights with 0.5% of noise. One in twenty is a stray that loses from 2% to 50%, and as
// often from 2% to 10% as from 10% to 50%.
std::vector<double> noisy_nights(unsigned seed, size_t count, const TrueSpeed& speed) {
  std::mt19937 random(seed);
  std::normal_distribution<double> noise(0, 0.005);
  std::uniform_real_distribution<double> chance;
  std::vector<double> speeds(count);
  for (size_t night = 0; night < count; ++night) {
    const double lost = chance(random) < 0.05 ? 0.02 * std::pow(25, chance(random)) : 0;
    speeds[night] = speed(night) * (1 - lost) * (1 + noise(random));
  }
  return speeds;
}

std::vector<ChangePoint> changes_of(const std::vector<double>& speeds) {
  return fit_speeds(speeds, estimate_noise(speeds)).changes;
}

int count_histories(const char* what, const std::function<bool(unsigned seed)>& holds) {
  int count = 0;
  for (unsigned seed = 0; seed < kHistories; ++seed) {
    count += holds(seed) ? 1 : 0;
  }
  std::cout << count << " of " << kHistories << ": " << what << "\n";
  return count;
}

double flat_speed(size_t /*night*/) {
  return 100;
}

TrueSpeed step_on(size_t first, double ratio) {
  return [=](size_t night) { return night < first ? 100 : 100 * ratio; };
}

TrueSpeed drift_from(size_t first) {
  return [=](size_t night) { return 100 - 0.25 * std::max(night + 1.0 - first, 0.0); };
}

bool is_step_placed(unsigned seed, size_t night, double ratio) {
  const auto changes = changes_of(noisy_nights(seed, kNights, step_on(night, ratio)));
  return changes.size() == 1 && !changes[0].is_drift() && changes[0].first + 1 >= night &&
         changes[0].first <= night + 1 && std::abs(changes[0].ratio() - ratio) < 0.01;
}

Verdict verdict_on_newest(const std::vector<double>& speeds) {
  return judge_newest({speeds, 0.01}, estimate_noise(speeds), 0.05).verdict;
}

TEST(ChangePoints, FlatHistoriesRarelyHaveAChange) {
  const auto has_change = [](unsigned seed) {
    return !changes_of(noisy_nights(seed, kNights, flat_speed)).empty();
  };
  EXPECT_LT(count_histories("a flat history has a change", has_change), 10);
}

TEST(ChangePoints, AStepOfThreePercentIsPlacedWithinOneNight) {
  const auto anywhere = [](unsigned seed) {
    return is_step_placed(seed, 5 + seed % 51, seed % 2 == 0 ? 0.97 : 1.03);
  };
  const auto newest = [](unsigned seed) { return is_step_placed(seed, kNights - 5, 0.97); };
  EXPECT_GE(count_histories("a step anywhere is placed", anywhere), 900);
  EXPECT_GE(count_histories("a step five nights before the end is placed", newest), 900);
}

TEST(ChangePoints, ADriftIsListedWithinFifteenNights) {
  const auto is_listed = [](unsigned seed) {
    const size_t first = 5 + seed % 41;
    const auto changes = changes_of(noisy_nights(seed, first + 15, drift_from(first)));
    return !changes.empty() && changes.back().ratio() < 1;
  };
  EXPECT_GE(count_histories("a drift is listed after 15 nights", is_listed), 900);
}

TEST(ChangePoints, ALongDriftIsOneChangeWithItsStartAndItsSize) {
  const auto is_one_drift = [](unsigned seed) {
    const auto changes = changes_of(noisy_nights(seed, kNights, drift_from(30)));
    return changes.size() == 1 && changes[0].is_drift() && changes[0].first >= 27 &&
           changes[0].first <= 33 && std::abs(changes[0].ratio() - 0.925) < 0.01;
  };
  EXPECT_GE(count_histories("a drift of 30 nights is one drift", is_one_drift), 900);
}

TEST(ChangePoints, TwoStepsInOneDirectionStayTwoAndARecoveryIsAThird) {
  const auto speed = [](size_t night) {
    return night < 15 || night >= 45 ? 100 : (night < 30 ? 96 : 92);
  };
  const auto are_three = [&](unsigned seed) {
    const auto changes = changes_of(noisy_nights(seed, kNights, speed));
    return changes.size() == 3 && std::ranges::none_of(changes, &ChangePoint::is_drift);
  };
  EXPECT_GE(count_histories("three steps are three", are_three), 900);
}

TEST(ChangePoints, RepeatsThatShareTheirNightsLuckAreNoChange) {
  const auto has_change = [](unsigned seed) {
    std::vector<double> speeds;
    for (const double night : noisy_nights(seed, kNights, flat_speed)) {
      speeds.insert(speeds.end(), {night, night * 1.0002, night * 0.9999, night, night * 1.0001});
    }
    const Noise noise = estimate_noise(speeds, std::vector<size_t>(kNights, 5));
    return !fit_speeds(speeds, noise).changes.empty();
  };
  EXPECT_LT(count_histories("a flat history of repeats has a change", has_change), 10);
}

TEST(ChangePoints, ARampIsFittedExactlyAroundAnAbsentValue) {
  LineSums sums;
  for (const double value : {9, 9, 9, 8, -1, 6, 5, 5}) {
    sums.add(value < 0 ? std::nullopt : std::optional(value));
  }
  const Ramp ramp = sums.ramp(1, 8, 3, 6);
  EXPECT_NEAR(ramp.before, 9, 1e-12);
  EXPECT_NEAR(ramp.after, 5, 1e-12);
  EXPECT_NEAR(ramp.at(4), 7, 1e-12);
  EXPECT_NEAR(ramp.cost, 0, 1e-12);
  EXPECT_NEAR(sums.flat_cost(2, 6), 14.0 / 3, 1e-12);
}

TEST(ChangePoints, FlatHistoriesPassAndSlowerOnesNever) {
  const auto passes = [](const TrueSpeed& speed) {
    return [=](unsigned seed) {
      return verdict_on_newest(noisy_nights(seed, kNights, speed)) == Verdict::kSame;
    };
  };
  EXPECT_GE(count_histories("a flat history passes", passes(flat_speed)), 990);
  EXPECT_EQ(count_histories("a step of 7% passes", passes(step_on(kNights - 3, 0.93))), 0);
  EXPECT_EQ(count_histories("a drift of 7.5% passes", passes(drift_from(30))), 0);
}

TEST(ChangePoints, ShortAndScatteredSlowdownsAreNoPass) {
  const std::vector<std::pair<std::vector<double>, Verdict>> cases = {
      {{100, 50}, Verdict::kSlower},
      {{50, 100}, Verdict::kSame},
      {{100, 100, 50, 50, 50}, Verdict::kSlower},
      {{100, 100, 100, 100, 100, 100, 100, 50}, Verdict::kSame},
      {{100, 100, 100, 100, 100, 100, 100, 100, 50, 50}, Verdict::kUndecided},
      {{100, 100, 100, 100, 100, 100, 100, 100, 100, 80, 60, 40}, Verdict::kSlower},
      {{80, 80, 80, 80, 80, 80, 80, 80, 100, 100, 100, 100, 100, 100, 90, 90, 90},
       Verdict::kSlower}};
  for (const auto& [speeds, verdict] : cases) {
    EXPECT_EQ(verdict_on_newest(speeds), verdict) << testing::PrintToString(speeds);
  }
}

}  // namespace
}  // namespace cnnbench::analysis
