#include "distributed/buckets.h"

#include <algorithm>

namespace cnnbench {
namespace {

std::vector<TensorId> averaged_outputs(const Plan& plan, int op) {
  std::vector<TensorId> tensors = outputs(plan.ops[op].kind);
  std::erase_if(tensors, [&](TensorId id) {
    const Role role = plan.tensors[id].role;
    return role != Role::kResult && role != Role::kParameterGradient;
  });
  return tensors;
}

}  // namespace

std::vector<Bucket> plan_buckets(const Plan& plan,
                                 const std::function<int64_t(TensorId)>& values_of) {
  std::vector<Bucket> buckets;
  int64_t capacity = 0;
  for (int op = static_cast<int>(plan.ops.size()) - 1; op >= 0; --op) {
    for (const TensorId tensor : averaged_outputs(plan, op)) {
      for (int64_t first = 0, end = values_of(tensor); first < end;) {
        if (buckets.empty() || buckets.back().count == capacity) {
          capacity = std::clamp(4 * capacity, kLastBucketValues, kMaxBucketValues);
          buckets.push_back({.last_op = op});
        }
        Bucket& bucket = buckets.back();
        const int64_t count = std::min(end - first, capacity - bucket.count);
        bucket.slices.push_back({tensor, first, count, bucket.count});
        bucket.count += count;
        first += count;
      }
    }
  }
  std::ranges::reverse(buckets);
  return buckets;
}

bool feeds_buckets(const Plan& plan, int op) {
  return !averaged_outputs(plan, op).empty();
}

}  // namespace cnnbench
