#pragma once

#include "backend/cuda/ops/program.h"

namespace cnnbench::cuda {

class Communicator;

// The two streams of a real card. Weight gradients may run on `side`.
struct Streams {
  StreamContext main, side;
  // This is null until the card joins a process group.
  std::shared_ptr<const Communicator> communicator{};
};

// A schedule says how a whole step is queued. The schedule tuner finds the fastest by timing them.
struct Schedule {
  bool uses_side_stream = false;
  // Small blocks apply to the whole backward pass, where the side stream keeps some SMs busy.
  bool small_blocks = false;
  bool pdl = false;  // see gpu::Queue
};

// This class queues a bound program's fused ops on the streams.
class StepQueue {
 public:
  StepQueue(const Program& program, const std::vector<FusedOp>& fused_ops, LaunchSettings bound,
            const Streams& streams);

  void enqueue(size_t fused_op) const { enqueue(fused_op, bound_, streams_.main); }
  void enqueue_step(Schedule schedule) const;
  bool can_use_side_stream() const;
  // Queues the step on the main stream alone, with an event before each fused op and one after the
  // last.
  void enqueue_between(const std::vector<Event>& events, bool captured) const;

 private:
  void enqueue(size_t fused_op, const LaunchSettings& bound, const StreamContext& context) const;

  const std::vector<Program::Work>& work_;
  std::vector<std::string> names_;  // for profilers
  size_t forward_fused_ops_ = 0;
  LaunchSettings bound_;
  const Streams& streams_;
  Event fork_;
  std::vector<Event> joins_;  // a ring buffer, indexed by fused op
};

}  // namespace cnnbench::cuda
