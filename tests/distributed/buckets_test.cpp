#include "distributed/buckets.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "models/zoo.h"
#include "plan/lower.h"

namespace cnnbench {
namespace {

TEST(Buckets, HoldEveryGradientOnceAndNoneBeforeItIsWritten) {
  for (const char* name : {"trivial", "vgg16", "resnet50"}) {
    const Model model = zoo::find_model(name, "");
    const Plan plan = lower(model.graph, {});
    const auto buckets = plan_buckets(plan, [&](TensorId id) { return plan.dims(id).size(); });
    std::map<TensorId, std::vector<Slice>> slices;
    int64_t total = 0;
    for (const Bucket& bucket : buckets) {
      int64_t offset = 0;
      for (const Slice& slice : bucket.slices) {
        EXPECT_EQ(slice.offset, std::exchange(offset, offset + slice.count));
        slices[slice.tensor].push_back(slice);
        for (int step = bucket.last_op + 1; step < std::ssize(plan.ops); ++step) {
          ASSERT_EQ(std::ranges::count(outputs(plan.ops[step].kind), slice.tensor), 0);
        }
      }
      EXPECT_EQ(offset, bucket.count);
      EXPECT_LE(bucket.count, kMaxBucketValues);
      total += bucket.count;
    }
    for (auto& [tensor, parts] : slices) {
      std::ranges::sort(parts, {}, &Slice::first);
      int64_t next = 0;
      for (const Slice& part : parts) {
        EXPECT_EQ(part.first, std::exchange(next, next + part.count));
      }
      EXPECT_EQ(next, plan.dims(tensor).size());
    }
    // With the loss and two accuracies.
    EXPECT_EQ(total, model.graph.parameters() + 3) << name;
    EXPECT_TRUE(std::ranges::is_sorted(buckets, {}, &Bucket::last_op));
    EXPECT_EQ(buckets.back().count, kLastBucketValues);
    EXPECT_LT(buckets.front().last_op, buckets.back().last_op);
  }
}

}  // namespace
}  // namespace cnnbench
