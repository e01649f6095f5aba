#pragma once

#include <map>
#include <set>

#include "backend/cuda/nccl/communicator.h"
#include "backend/cuda/ops/program.h"
#include "backend/cuda/runtime/captured_graph.h"
#include "distributed/buckets.h"
#include "kernels/cuda/bucket.h"

namespace cnnbench::cuda {

// This class turns a single-GPU step into one that averages gradients over a process group.
//
// The gradients are split into buckets (see distributed/buckets.h). Each fused op that writes
// gradients records an event. When a bucket is complete, the communicator's stream waits for those
// events, copies the bucket into the staging buffer as fp32, all-reduces it with NCCL, and writes
// the means back over the local gradients in their own type. Meanwhile the backward pass goes on.
// All buckets use the same stream, so one staging buffer is enough. The last fused op, the update,
// waits for that stream.
//
// The reducer adds these launches to the program, but they do nothing except in the reducer's own
// step. So all other work on a GPU, such as tuning or raising its clocks, may differ from rank to
// rank.
class GradientReducer {
 public:
  // All ranks construct their reducers together. The constructor runs one step, so the caller must
  // freeze the weights first (gpu::Control::frozen). `alone` is the single-GPU step.
  GradientReducer(const Communicator& communicator, Program& program, const Arena& arena,
                  const CapturedGraph& alone);
  GradientReducer(const GradientReducer&) = delete;
  GradientReducer& operator=(const GradientReducer&) = delete;

  // Returns the step with the gradient exchange or, after `stop`, the single-GPU step.
  const CapturedGraph& step() const { return distributed_step_ ? *distributed_step_ : local_step_; }
  void stop() { distributed_step_.reset(); }

  // Returns the smallest `steps_in_flight` among the ranks.
  int agree_on(int steps_in_flight) const;

 private:
  void upload_pieces(const Program& program, const Arena& arena);
  void add_launches(Program& program);
  void capture();

  void note_gradients_on(cudaStream_t stream);
  void average(size_t bucket);
  void hold_until_averaged(cudaStream_t stream);

  const Communicator& communicator_;
  const CapturedGraph& local_step_;
  std::vector<Bucket> buckets_;
  DeviceMemory pieces_;
  std::vector<gpu::BucketCopy> copies_;  // one per bucket
  std::map<cudaStream_t, Event> written_;
  std::set<cudaStream_t> unawaited_;  // streams that have written gradients since the last bucket
  Event averaged_ = make_event(Timing::kOff);
  bool is_queueing_ = false;
  std::optional<CapturedGraph> distributed_step_;
};

}  // namespace cnnbench::cuda
