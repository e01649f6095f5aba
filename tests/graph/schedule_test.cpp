#include "graph/schedule.h"

#include <gtest/gtest.h>

namespace cnnbench {
namespace {

TEST(Schedule, WarmsUpFromZeroAndScalesWithTheBatch) {
  const Schedule schedule{.rates = {0.1}, .reference_batch_size = 20, .warmup_epochs = 2};
  EXPECT_DOUBLE_EQ(schedule.rate_at(0, 10, 100), 0);
  EXPECT_DOUBLE_EQ(schedule.rate_at(10, 10, 100), 0.025);
  EXPECT_DOUBLE_EQ(schedule.rate_at(20, 10, 100), 0.05);
}

}  // namespace
}  // namespace cnnbench
