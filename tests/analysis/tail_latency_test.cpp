#include "analysis/tail_latency.h"

#include <gtest/gtest.h>

#include <iostream>
#include <random>

#include "record/percentiles.h"

namespace cnnbench::analysis {
namespace {

// Invented runs, in which a share of the steps stalls for two to four times a step's time.
std::vector<record::Record> stalling_runs(std::mt19937& random, int count, int steps,
                                          double stall_share) {
  std::uniform_real_distribution<double> chance;
  std::vector<record::Record> runs(count, {.device = {"gpu"}});
  for (record::Record& run : runs) {
    for (int step = 0; step < steps; ++step) {
      const double stall = chance(random) < stall_share ? 2 + 2 * chance(random) : 0;
      run.step_seconds.push_back(0.01 * (1 + 0.05 * chance(random) + stall));
    }
    record::add_step_percentiles(run);
  }
  return runs;
}

int times_named(int runs, int steps, double base_share, double new_share) {
  int count = 0;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    const std::vector<record::Record> base = stalling_runs(random, runs, steps, base_share);
    count += has_p99_grown(base, stalling_runs(random, runs, steps, new_share), 0.05) ? 1 : 0;
  }
  std::cout << runs << " runs of " << steps << " steps, " << base_share << " then " << new_share
            << " stall: named " << count << " times\n";
  return count;
}

// A p99 is least certain where one step in a hundred stalls.
TEST(TailLatency, AnUnchangedTailIsRarelyNamed) {
  EXPECT_LT(times_named(1, 100, 0.01, 0.01), 20);
  EXPECT_LT(times_named(5, 100, 0.01, 0.01), 20);
}

TEST(TailLatency, NewStallsAreNamed) {
  EXPECT_GT(times_named(5, 100, 0, 0.04), 900);
}

TEST(TailLatency, OneBadRunOfFiveIsNotNamed) {
  std::mt19937 random(1);
  std::vector<record::Record> now = stalling_runs(random, 5, 200, 0);
  now[2] = stalling_runs(random, 1, 200, 0.5)[0];
  EXPECT_FALSE(has_p99_grown(stalling_runs(random, 5, 200, 0), now, 0.05));
}

}  // namespace
}  // namespace cnnbench::analysis
