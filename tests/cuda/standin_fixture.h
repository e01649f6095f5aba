#pragma once

#include <gmock/gmock.h>
#include <standin/control.h>

#include <cstdlib>
#include <filesystem>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/runtime/runtime.h"
#include "tests/support/cases.h"

namespace cnnbench::support {

// A fresh stand-in and an empty tuning cache. No test may break a rule of NVIDIA's, or leak.
class OnStandin : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "cnnbench-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    cache = pattern;
    setenv("CNNBENCH_CACHE", pattern.c_str(), 1);
    standin::reset();
  }

  void TearDown() override {
    expect_clean();
    std::filesystem::remove_all(cache);
  }

  static void expect_clean() {
    EXPECT_THAT(standin::violations(), testing::IsEmpty());
    if (!cuda::gpu_is_abandoned()) {
      EXPECT_THAT(standin::live_objects(), testing::IsEmpty());
    }
  }

  // Whatever the last card left must have been destroyed.
  static void insert_card(const standin::Card& card = {}, uint64_t shuffle_seed = 1) {
    expect_clean();
    standin::reset(card, shuffle_seed);
  }

  static Case named_case(const std::string& name) {
    const std::vector<Case> all = cases();
    return all.at(std::ranges::find(all, name, &Case::name) - all.begin());
  }

  std::filesystem::path cache;
};

}  // namespace cnnbench::support
