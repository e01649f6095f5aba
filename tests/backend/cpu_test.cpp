#include <gtest/gtest.h>

#include "backend/cpu/cpu_backend.h"
#include "error/error.h"
#include "tests/support/agreement.h"

namespace cnnbench {
namespace {

using support::Case;

std::vector<Precision> precisions_of(const Backend& backend) {
  try {
    backend.require(Precision::kBf16);
    return {Precision::kFp32, Precision::kBf16};
  } catch (const Error&) {
    return {Precision::kFp32};
  }
}

void expect_right_on_the_cpu(const Case& c) {
  for (const auto& [threads, fuse] : {std::pair{1, true}, {3, true}, {1, false}}) {
    SCOPED_TRACE(fmt::format("{} threads, {}", threads, fuse ? "fused" : "unfused"));
    const auto backend = open_cpu_backend(threads);
    for (const Precision precision : precisions_of(*backend)) {
      support::expect_check_passes(*backend, c, precision, {.fuse = fuse});
      support::expect_training_agrees(*backend, c, precision, {.fuse = fuse});
    }
  }
}

class CpuCases : public testing::TestWithParam<Case> {};

TEST_P(CpuCases, AgreeWithTheReference) {
  expect_right_on_the_cpu(GetParam());
}

INSTANTIATE_TEST_SUITE_P(, CpuCases, testing::ValuesIn(support::cases()),
                         testing::PrintToStringParamName());

TEST(CpuRandomGraphs, AgreeWithTheReference) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    expect_right_on_the_cpu(support::random_case(seed));
  }
}

TEST(SlowCpuRandomGraphs, AgreeWithTheReference) {
  for (uint64_t seed = 40; seed < 400; ++seed) {
    expect_right_on_the_cpu(support::random_case(seed));
  }
}

}  // namespace
}  // namespace cnnbench
