#include "backend/cpu/gradient_reducer.h"

#include <numeric>

#include "os/stopwatch.h"

namespace cnnbench::cpu {

GradientReducer::GradientReducer(ProcessGroup& process_group, const Plan& plan,
                                 const MemoryMap& map, const Arena& arena,
                                 const std::string& layout)
    : process_group_(process_group),
      map_(map),
      arena_(arena),
      buckets_(plan_buckets(plan, [&](TensorId id) { return map.storage(id).padded.size(); })),
      seconds_(map.fused_ops().size()) {
  const std::vector<std::string> layouts = process_group.all_gather(layout);
  if (const auto other = std::ranges::adjacent_find(layouts, std::not_equal_to());
      other != layouts.end()) {
    fail(Status::kDevice,
         "the ranks' processors have vectors of different widths ({} and {}): give all the "
         "narrowest, as with ONEDNN_MAX_CPU_ISA=AVX2",
         other[0], other[1]);
  }
  for (const Bucket& bucket : buckets_) {
    sums_.emplace_back(bucket.count);
  }
}

// MPI moves data only inside its own calls, so it is polled before every fused op while a sum is in
// flight.
void GradientReducer::before(size_t fused_op) {
  const Stopwatch stopwatch;
  const int next_op = map_.fused_ops()[fused_op].group.first;
  for (; sent_ < buckets_.size() && buckets_[sent_].last_op < next_op; ++sent_) {
    send(sent_);
  }
  if (fused_op + 1 == seconds_.size()) {
    receive_all();
  } else if (sent_ > 0) {
    process_group_.all_reduces_are_done();
  }
  seconds_[fused_op] = stopwatch.seconds();
}

double GradientReducer::discount(std::span<double> fused_op_seconds) const {
  std::ranges::transform(fused_op_seconds, seconds_, fused_op_seconds.begin(), std::minus());
  return std::accumulate(seconds_.begin(), seconds_.end(), 0.0);
}

size_t GradientReducer::bytes_for(const Plan& plan) {
  size_t values = 0;
  for (const Bucket& bucket :
       plan_buckets(plan, [&](TensorId id) { return plan.dims(id).size(); })) {
    values += bucket.count;
  }
  return values * sizeof(float);
}

float* GradientReducer::values_of(const Slice& slice) const {
  return arena_.at<float>(map_.find(slice.tensor)) + slice.first;
}

void GradientReducer::send(size_t bucket) {
  for (const Slice& slice : buckets_[bucket].slices) {
    std::copy_n(values_of(slice), slice.count, &sums_[bucket][slice.offset]);
  }
  process_group_.start_all_reduce(sums_[bucket]);
}

void GradientReducer::receive_all() {
  while (!process_group_.all_reduces_are_done()) {
  }
  const float share = 1.0F / process_group_.size();
  for (size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    for (const Slice& slice : buckets_[bucket].slices) {
      const float* sums = &sums_[bucket][slice.offset];
      float* means = values_of(slice);
#pragma omp parallel for simd schedule(static) if (parallel : slice.count > kLastBucketValues)
      for (int64_t i = 0; i < slice.count; ++i) {
        means[i] = sums[i] * share;
      }
    }
  }
  sent_ = 0;
}

}  // namespace cnnbench::cpu
