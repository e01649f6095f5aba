#include "backend/cuda/ops/step_queue.h"

#include <algorithm>
#include <deque>

#include "backend/cuda/runtime/watchdog.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#define CNNBENCH_NVTX(call) call
#else
#define CNNBENCH_NVTX(call)
#endif

namespace cnnbench::cuda {
namespace {

// This NVTX range names the launches within it for Nsight, which keeps the name when a captured
// graph is launched.
class ProfilerRange {
 public:
  explicit ProfilerRange([[maybe_unused]] const std::string& name) {
    CNNBENCH_NVTX(nvtxRangePushA(name.c_str()));
  }
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange() { CNNBENCH_NVTX(nvtxRangePop()); }
};

void hold_until(const Event& event, const StreamContext& context) {
  check(cudaStreamWaitEvent(context.stream(), event.get(), 0), "ordering two streams");
}

}  // namespace

StepQueue::StepQueue(const Program& program, const std::vector<FusedOp>& fused_ops,
                     LaunchSettings bound, const Streams& streams)
    : work_(program.work), bound_(bound), streams_(streams), fork_(make_event(Timing::kOff)) {
  for (const FusedOp& fused_op : fused_ops) {
    const Op& op = program.plan.ops[fused_op.group.first];
    names_.push_back(program.plan.layers[op.layer].name + " " + op_name(op.kind));
    forward_fused_ops_ += op.phase == Phase::kForward ? 1 : 0;
  }
  for (int i = 0; i <= program.settings.side_stream_span; ++i) {
    joins_.push_back(make_event(Timing::kOff));
  }
}

void StepQueue::enqueue(size_t fused_op, const LaunchSettings& bound,
                        const StreamContext& context) const {
  const ProfilerRange range(names_[fused_op]);
  for (const Launch& launch : work_[fused_op].launches) {
    launch(bound, context);
    submit_collected(context.stream());
  }
}

bool StepQueue::can_use_side_stream() const {
  return std::ranges::any_of(work_, &Program::Work::may_use_side_stream);
}

// A fused op on the side stream keeps its buffers for Settings::side_stream_span more fused ops.
// The main stream waits for it before the next fused op, which may reuse those buffers, and at the
// latest before the update.
void StepQueue::enqueue_step(Schedule schedule) const {
  LaunchSettings bound{bound_.reports, schedule.pdl};
  std::deque<size_t> open;
  const auto join_of = [&](size_t i) -> const Event& { return joins_[i % joins_.size()]; };
  for (size_t i = 0; i < work_.size(); ++i) {
    if (schedule.small_blocks && i == forward_fused_ops_) {
      bound.min_blocks_per_sm = gpu::kBlocksPerSm[1];
    }
    const bool is_update = i + 1 == work_.size();
    for (; !open.empty() && (is_update || open.front() + joins_.size() <= i); open.pop_front()) {
      hold_until(join_of(open.front()), streams_.main);
    }
    if (!schedule.uses_side_stream || !work_[i].may_use_side_stream) {
      enqueue(i, bound, streams_.main);
      continue;
    }
    record(fork_, streams_.main.stream());
    hold_until(fork_, streams_.side);
    enqueue(i, bound, streams_.side);
    record(join_of(i), streams_.side.stream());
    open.push_back(i);
  }
}

void StepQueue::enqueue_between(const std::vector<Event>& events, bool captured) const {
  for (size_t i = 0; i <= work_.size(); ++i) {
    record_time(events[i], streams_.main.stream(), captured);
    if (i < work_.size()) {
      enqueue(i);
    }
  }
}

}  // namespace cnnbench::cuda
