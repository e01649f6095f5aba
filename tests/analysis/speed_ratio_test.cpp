#include "analysis/speed_ratio.h"

#include <gtest/gtest.h>

#include <cmath>
#include <iostream>
#include <map>
#include <random>
#include <span>

#include <utility>
#include "analysis/comparison.h"

namespace cnnbench::analysis {
namespace {

// Invented runs. They scatter by `noise`, and one in twenty loses 10% to 50% of its speed.
class NoisyMachine {
 public:
  NoisyMachine(unsigned seed, const char* kind, double noise)
      : random_(seed), kind_(kind), noise_(noise) {}

  double between(double least, double most) {
    return std::uniform_real_distribution(least, most)(random_);
  }

  std::vector<Record> measure(int count, double speed, double stray_chance = 0.05) {
    std::vector<Record> runs(count,
                             {true, {.model = "m", .batch_size = 8, .precision = "fp32"}, {kind_}});
    for (Record& run : runs) {
      const double kept = between(0, 1) < stray_chance ? between(0.5, 0.9) : 1;
      const double seconds = 8 / (speed * kept * std::exp(noise_ * normal_(random_)));
      for (int step = 0; step < 12; ++step) {
        run.step_seconds.push_back(seconds * between(0.995, 1.005));
      }
      stretch(run, 1, 1);
    }
    return runs;
  }

  // Multiplies the time of every `stride`th step.
  static void stretch(Record& run, double factor, size_t stride) {
    double seconds = 0;
    for (size_t i = 0; i < run.step_seconds.size(); ++i) {
      seconds += run.step_seconds[i] *= i % stride == 0 ? factor : 1;
    }
    run.images_per_sec = 8.0 * run.step_seconds.size() / seconds;
  }

 private:
  std::mt19937 random_;
  std::normal_distribution<double> normal_;
  const char* kind_;
  double noise_;
};

Verdict verdict_of(const std::vector<Record>& base, const std::vector<Record>& now) {
  return compare(group_runs(base), group_runs(now), 0.05).verdict();
}

std::map<Verdict, int> simulated_verdicts(const char* kind, double noise, double new_speed) {
  std::map<Verdict, int> counts;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    NoisyMachine machine(seed, kind, noise);
    const std::vector<Record> base = machine.measure(kUsualRepeats, 100);
    ++counts[verdict_of(base, machine.measure(kUsualRepeats, new_speed))];
  }
  for (const auto& [verdict, count] : counts) {
    std::cout << kind << ", noise " << noise << ", at " << new_speed << "%: " << count << " "
              << to_string(verdict) << "\n";
  }
  return counts;
}

TEST(SpeedRatio, FiveRunsCatchTenPercentNineTimesInTenWithUnderOnePercentOfFalseAlarms) {
  for (const char* kind : {"gpu", "cpu"}) {
    EXPECT_LT(simulated_verdicts(kind, 0.01, 100)[Verdict::kSlower], 10);
    EXPECT_GE(simulated_verdicts(kind, 0.01, 90)[Verdict::kSlower], 900);
  }
}

TEST(SpeedRatio, ANoisyCpuRaisesFewAlarmsAndShowsALargeSlowdown) {
  EXPECT_LT(simulated_verdicts("cpu", 0.05, 100)[Verdict::kSlower], 20);
  EXPECT_GE(simulated_verdicts("cpu", 0.05, 80)[Verdict::kSlower], 900);
}

int simulated_passes(const char* kind, double noise, double new_speed) {
  int passes = 0;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    NoisyMachine machine(seed, kind, noise);
    const std::vector<Series> base = group_runs(machine.measure(kUsualRepeats, 100));
    passes +=
        compare(base, group_runs(machine.measure(kUsualRepeats, new_speed)), 0.05).passes(false)
            ? 1
            : 0;
  }
  std::cout << kind << ", noise " << noise << ", at " << new_speed << "%: " << passes
            << " exit 0\n";
  return passes;
}

TEST(SpeedRatio, UnchangedGpuRunsExitZeroAndSlowerRunsDoNot) {
  EXPECT_GT(simulated_passes("gpu", 0.01, 100), 990);
  EXPECT_LT(simulated_passes("gpu", 0.01, 90), 10);
  EXPECT_GT(simulated_passes("cpu", 0.01, 100), 990);
  EXPECT_LT(simulated_passes("cpu", 0.01, 90), 10);
  EXPECT_GT(simulated_passes("cpu", 0.05, 100), 800);
  EXPECT_LT(simulated_passes("cpu", 0.05, 80), 10);
}

TEST(SpeedRatio, ASlowerNewRunOrAFasterBaseRunNeverMovesTheVerdictTowardsAPass) {
  const std::map<Verdict, int> leniency = {
      {Verdict::kSlower, 0}, {Verdict::kUndecided, 1}, {Verdict::kSame, 2}, {Verdict::kFaster, 3}};
  std::map<Verdict, int> seen;
  for (unsigned seed = 0; seed < 400; ++seed) {
    NoisyMachine machine(seed, seed % 2 == 0 ? "gpu" : "cpu", 0.03);
    std::vector<Record> base = machine.measure(1 + seed % 7, 100);
    std::vector<Record> now = machine.measure(1 + seed % 11, machine.between(90, 130));
    now[0].cpu_wait_share = seed % 3 == 0 ? 0.2 : 0;
    Verdict last = verdict_of(base, now);
    bool has_failed = false;
    for (size_t change = 0; change < 16; ++change) {
      const double factor = machine.between(1, change % 5 == 4 ? 3 : 1.1);
      const bool is_new = change % 2 == 0;
      std::vector<Record>& side = is_new ? now : base;
      NoisyMachine::stretch(side[static_cast<size_t>(machine.between(0, side.size()))],
                            is_new ? factor : 1 / factor, 1 + change % 3);
      const Verdict next = verdict_of(base, now);
      ASSERT_LE(leniency.at(next), leniency.at(last)) << seed << " " << change;
      ++seen[last = next];
      const bool fails = !compare(group_runs(base), group_runs(now), 0.05).passes(false);
      ASSERT_GE(fails, std::exchange(has_failed, fails)) << seed << " " << change;
    }
  }
  EXPECT_EQ(seen.size(), leniency.size());
}

TEST(SpeedRatio, OneStrayOnEachSideChangesNothingAndAMajorityDecides) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    NoisyMachine machine(seed, seed % 2 == 0 ? "gpu" : "cpu", 0.005);
    const auto with_stray = [&](double speed) {
      std::vector<Record> runs = machine.measure(kUsualRepeats, speed, 0);
      NoisyMachine::stretch(runs[4], std::exp(machine.between(-2, 2)), 1);
      return runs;
    };
    const std::vector<Record> base = with_stray(100);
    EXPECT_EQ(verdict_of(base, with_stray(85)), Verdict::kSlower) << seed;
    std::vector<Record> now = with_stray(100);
    EXPECT_EQ(verdict_of(base, now), Verdict::kSame) << seed;
    for (int run = 0; run < 3; ++run) {
      NoisyMachine::stretch(now[run], machine.between(1.15, 5), 1);
    }
    EXPECT_EQ(verdict_of(base, now), Verdict::kSlower) << seed;
  }
}

TEST(SpeedRatio, AnyUnfinishedNewRunFailsUnlessBothSidesAreBeyondTheDevice) {
  const std::vector<std::pair<std::optional<record::Failure>, bool>> endings = {
      {std::nullopt, false},        {{{1, "NaN"}}, false},
      {{{2, "a bad flag"}}, false}, {{{3, "lost"}}, false},
      {{{139, "a signal"}}, false}, {{{2, "tf32 is not available", true}}, true},
      {{{4, "too large"}}, true}};
  for (unsigned seed = 0; seed < 140; ++seed) {
    NoisyMachine machine(seed, "gpu", 0.01);
    const auto& [failure, is_beyond] = endings[seed % endings.size()];
    std::vector<Record> base = machine.measure(5, 100);
    std::vector<Record> now = machine.measure(5, machine.between(110, 200), 0);
    Record dead{.config = now[0].config, .device = now[0].device, .failure = failure};
    const bool base_has_speed = seed % 2 == 0;
    dead.config.precision = "tf32";
    for (Record& run : base_has_speed ? std::span(base) : std::span<Record>()) {
      run.config.precision = "tf32";
    }
    if (seed % 4 == 1) {
      base.push_back(dead);
    }
    now.push_back(dead);
    EXPECT_EQ(verdict_of(base, now) == Verdict::kFailed, base_has_speed || !is_beyond) << seed;
  }
}

TEST(SpeedRatio, WaitingForACoreExcusesOnlyWhatItCanExplain) {
  NoisyMachine machine(1, "cpu", 0.01);
  const std::vector<Record> base = machine.measure(5, 100, 0);
  for (const auto& [speed, verdict] :
       {std::pair{35.0, Verdict::kUndecided}, {15.0, Verdict::kSlower}}) {
    std::vector<Record> now = machine.measure(5, speed, 0);
    for (Record& run : now) {
      run.cpu_wait_share = 0.5;
    }
    EXPECT_EQ(verdict_of(base, now), verdict);
  }
}

TEST(SpeedRatio, NeitherIdleCoresNorEquallyBusyOnesExcuseAnything) {
  for (const auto& [share, stride] : {std::pair{0.0, 4}, {0.5, 1}}) {
    NoisyMachine machine(1, "cpu", 0.01);
    std::vector<Record> base = machine.measure(5, 100, 0);
    std::vector<Record> now = machine.measure(5, 100, 0);
    for (int i = 0; i < 5; ++i) {
      base[i].cpu_wait_share = now[i].cpu_wait_share = share;
      NoisyMachine::stretch(now[i], 2, stride);
    }
    EXPECT_EQ(verdict_of(base, now), Verdict::kSlower) << share;
  }
}

TEST(SpeedRatio, ABaselineIsNotFailedByOneStray) {
  NoisyMachine machine(1, "gpu", 0.005);
  const std::vector<Series> base = group_runs(machine.measure(5, 100, 0));
  for (const auto& [speed, verdict] :
       {std::pair{100.0, Verdict::kSame}, {80.0, Verdict::kSlower}}) {
    const auto again = [&, speed = speed] { return machine.measure(1, speed, 0)[0]; };
    EXPECT_EQ(compare_until_decided(base, machine.measure(1, 50, 0)[0], 0.05, 5, again).verdict(),
              verdict);
  }
}

}  // namespace
}  // namespace cnnbench::analysis
