#pragma once

#include <functional>

#include "plan/plan.h"

// In data-parallel training, all ranks average their gradients in every step. One all-reduce per
// tensor would be slow for small tensors, and one for all tensors could not start until the
// backward pass ends. So the gradients are packed into buckets, in the order in which they are
// computed, and a large tensor may span several buckets. Each bucket is all-reduced as soon as it
// is complete, while the backward pass goes on. The loss and accuracy travel in the buckets too.
//
// The buckets depend only on the plan and the tensors' sizes, so all ranks make the same
// all-reduces in the same order, whatever engines and fusions each has chosen.
namespace cnnbench {

constexpr int64_t kLastBucketValues = int64_t{1} << 16;
constexpr int64_t kMaxBucketValues = int64_t{1} << 23;

// A slice is values [first, first + count) of a tensor. They start at `offset` in their bucket.
struct Slice {
  TensorId tensor;
  int64_t first, count, offset;
};

// A bucket holds the values of one all-reduce.
struct Bucket {
  std::vector<Slice> slices{};
  int64_t count = 0;
  int last_op = 0;  // the index of the op after which the bucket is complete
};

// Returns the buckets in the order in which they are sent. No computation is left to hide the last
// bucket's all-reduce, so that bucket holds only kLastBucketValues. Each earlier bucket is four
// times as large, up to kMaxBucketValues. `values_of` counts a tensor's values as they are sent.
std::vector<Bucket> plan_buckets(const Plan& plan,
                                 const std::function<int64_t(TensorId)>& values_of);

// Whether an op writes any tensor that is averaged.
bool feeds_buckets(const Plan& plan, int op);

}  // namespace cnnbench
