#include "backend/cuda/step_queue.h"

#include <algorithm>
#include <deque>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#define CNNBENCH_NVTX(call) call
#else
#define CNNBENCH_NVTX(call)
#endif

namespace cnnbench::cuda {
namespace {

// Names the launches within it for Nsight, which carries the name into graph replays.
class ProfilerRange {
 public:
  explicit ProfilerRange([[maybe_unused]] const std::string& name) {
    CNNBENCH_NVTX(nvtxRangePushA(name.c_str()));
  }
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange() { CNNBENCH_NVTX(nvtxRangePop()); }
};

void hold_until(const Event& event, const Lane& lane) {
  check(cudaStreamWaitEvent(lane.stream(), event.get(), 0), "ordering two streams");
}

}  // namespace

StepQueue::StepQueue(const Program& program, const std::vector<Operation>& operations, Bound bound,
                     const Lanes& lanes)
    : work_(program.work), bound_(bound), lanes_(lanes), fork_(make_event(Timing::kOff)) {
  for (const Operation& operation : operations) {
    const Step& step = program.plan.steps[operation.group.first];
    names_.push_back(program.plan.layers[step.layer].name + " " + action_name(step.action));
    forward_operations_ += step.phase == Phase::kForward ? 1 : 0;
  }
  for (int i = 0; i <= program.settings.branch_span; ++i) {
    joins_.push_back(make_event(Timing::kOff));
  }
}

void StepQueue::enqueue(size_t operation, const Bound& bound, const Lane& lane) const {
  const ProfilerRange range(names_[operation]);
  for (const Launch& launch : work_[operation].launches) {
    launch(bound, lane);
  }
}

bool StepQueue::can_branch() const {
  return std::ranges::any_of(work_, &Program::Work::may_branch);
}

// A branch's buffers are its own for Settings::branch_span operations more. It is joined before the
// next one, which may reuse them, and at the latest before the update.
void StepQueue::enqueue_step(Schedule schedule) const {
  Bound bound{bound_.arena, bound_.reports, schedule.overlaps};
  std::deque<size_t> open;
  const auto join_of = [&](size_t i) -> const Event& { return joins_[i % joins_.size()]; };
  for (size_t i = 0; i < work_.size(); ++i) {
    if (schedule.small_blocks && i == forward_operations_) {
      bound.min_blocks_per_sm = gpu::kBlocksPerSm[1];
    }
    const bool is_update = i + 1 == work_.size();
    for (; !open.empty() && (is_update || open.front() + joins_.size() <= i); open.pop_front()) {
      hold_until(join_of(open.front()), lanes_.main);
    }
    if (!schedule.branches || !work_[i].may_branch) {
      enqueue(i, bound, lanes_.main);
      continue;
    }
    record(fork_, lanes_.main.stream());
    hold_until(fork_, lanes_.side);
    enqueue(i, bound, lanes_.side);
    record(join_of(i), lanes_.side.stream());
    open.push_back(i);
  }
}

void StepQueue::enqueue_between(const std::vector<Event>& events, bool captured) const {
  for (size_t i = 0; i <= work_.size(); ++i) {
    record_time(events[i], lanes_.main.stream(), captured);
    if (i < work_.size()) {
      enqueue(i);
    }
  }
}

}  // namespace cnnbench::cuda
