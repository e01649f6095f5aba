#include "backend/cuda/runtime/cold_timer.h"

namespace cnnbench::cuda {
namespace {

// The buffer is twice the size of the L2 cache, since cache lines are not replaced strictly in
// order of age.
size_t evicting_bytes() {
  int device = 0;
  cudaDeviceProp properties{};
  check(cudaGetDevice(&device), "asking about the GPU");
  check(cudaGetDeviceProperties(&properties, device), "asking about the GPU");
  return size_t{2} * properties.l2CacheSize;
}

}  // namespace

ColdTimer::ColdTimer(cudaStream_t stream, std::function<void(size_t)> enqueue)
    : stream_(stream),
      enqueue_(std::move(enqueue)),
      evictor_bytes_(evicting_bytes()),
      evictor_(allocate(evictor_bytes_, "emptying the L2 cache")) {}

// The work is one graph, so that the host's time for a library call never falls between the events.
double ColdTimer::time(size_t fused_op) {
  if (!graph_ || fused_op != fused_op_) {
    fused_op_ = fused_op;
    graph_.emplace(stream_, [this](bool captured) { enqueue_cold(captured); });
  }
  graph_->launch();
  wait_for(stream_);
  return seconds_between(start_, end_);
}

void ColdTimer::enqueue_cold(bool captured) const {
  check(cudaMemsetAsync(evictor_.get(), 1, evictor_bytes_, stream_), "emptying the L2 cache");
  record_time(start_, stream_, captured);
  enqueue_(fused_op_);
  record_time(end_, stream_, captured);
}

}  // namespace cnnbench::cuda
