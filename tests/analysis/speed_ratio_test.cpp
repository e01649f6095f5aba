#include "analysis/speed_ratio.h"

#include <gtest/gtest.h>

#include <cmath>
#include <iostream>
#include <map>
#include <random>

namespace cnnbench::analysis {
namespace {

// Runs scatter by 2%. The machine also wanders by 0.5% from each run to the next, on through both
// sides, and one run in twenty loses 10% to 50% of its speed.
class NoisyMachine {
 public:
  explicit NoisyMachine(unsigned seed) : random_(seed) {}

  Speeds measure(int runs, double speed) {
    Speeds speeds{.usual_spread = 0.01};
    for (int run = 0; run < runs; ++run) {
      drift_ += 0.005 * normal_(random_);
      const double kept = uniform_(random_) < 0.05 ? 0.5 + 0.4 * uniform_(random_) : 1;
      speeds.images_per_sec.push_back(speed * kept * std::exp(drift_ + 0.02 * normal_(random_)));
    }
    return speeds;
  }

 private:
  std::mt19937 random_;
  std::normal_distribution<double> normal_;
  std::uniform_real_distribution<double> uniform_;
  double drift_ = 0;
};

std::map<Verdict, int> simulated_verdicts(int runs, double new_speed) {
  std::map<Verdict, int> counts;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    NoisyMachine machine(seed);
    const Speeds base = machine.measure(runs, 100);
    ++counts[judge(speed_ratio(base, machine.measure(runs, new_speed), true), 0.05)];
  }
  for (const auto& [verdict, count] : counts) {
    std::cout << runs << " runs at " << new_speed << "%: " << count << " " << to_string(verdict)
              << "\n";
  }
  return counts;
}

TEST(SpeedRatio, FalseAlarmsStayUnderFivePercent) {
  for (const int runs : {3, 5, 10}) {
    EXPECT_LT(simulated_verdicts(runs, 100)[Verdict::kSlower], 50) << runs;
  }
}

TEST(SpeedRatio, TenRunsCatchATenPercentSlowdownNineTimesInTen) {
  EXPECT_GE(simulated_verdicts(10, 90)[Verdict::kSlower], 900);
}

TEST(SpeedRatio, TheIntervalHoldsTheTruthNineteenTimesInTwenty) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> speed(0, 0.1);
  for (const int runs : {5, 10, 30}) {
    int held = 0;
    for (int trial = 0; trial < 2000; ++trial) {
      Speeds base;
      Speeds now;
      for (int run = 0; run < runs; ++run) {
        base.images_per_sec.push_back(speed(random));
        now.images_per_sec.push_back(2 * speed(random));
      }
      const SpeedRatio ratio = speed_ratio(base, now, true);
      held += ratio.low < 2 && 2 < ratio.high ? 1 : 0;
    }
    EXPECT_NEAR(held, 1900, 35) << runs;
  }
}

TEST(SpeedRatio, ASingleRunBorrowsTheSpreadOfRepeatsOnItsDeviceOnly) {
  const Speeds one{{100}, 0.05};
  const Speeds steady{{100, 100.5, 99.5, 100.2, 99.8}, 0.05};
  EXPECT_EQ(judge(speed_ratio(one, steady, true), 0.05), Verdict::kSame);
  EXPECT_EQ(judge(speed_ratio(one, steady, false), 0.05), Verdict::kUndecided);
}

TEST(SpeedRatio, StepsThatDriftCountForMoreThanStepsThatAlternate) {
  EXPECT_EQ(step_spread({1, 2, 1, 2, 1, 2, 1, 2}), 0);
  EXPECT_NEAR(step_spread({1, 1, 1, 1, 2, 2, 2, 2}), std::log(2) / std::sqrt(12), 1e-12);
}

TEST(SpeedRatio, QuantilesAreThoseOfStudentsTable) {
  EXPECT_NEAR(t_quantile(4), 2.776, 0.001);
  EXPECT_NEAR(t_quantile(10), 2.228, 0.001);
  EXPECT_NEAR(t_quantile(60), 2.000, 0.001);
}

}  // namespace
}  // namespace cnnbench::analysis
