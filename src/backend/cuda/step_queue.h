#pragma once

#include "backend/cuda/program.h"

namespace cnnbench::cuda {

class Communicator;

// The two streams of a real card. Weight gradients may run on `side`.
struct Lanes {
  Lane main, side;
  std::shared_ptr<const Communicator> communicator{};  // once the card has joined a team
};

// How a whole step is queued. Which is fastest is found by trying.
struct Schedule {
  bool branches = false;
  bool small_blocks = false;  // in all of the backward pass, where the branch keeps some SMs busy
  bool overlaps = false;      // see gpu::Queue
};

// Puts a bound program's operations on the streams.
class StepQueue {
 public:
  StepQueue(const Program& program, const std::vector<Operation>& operations, Bound bound,
            const Lanes& lanes);

  void enqueue(size_t operation) const { enqueue(operation, bound_, lanes_.main); }
  void enqueue_step(Schedule schedule) const;
  bool can_branch() const;
  // In line, with an event before each operation and one after the last.
  void enqueue_between(const std::vector<Event>& events, bool captured) const;

 private:
  void enqueue(size_t operation, const Bound& bound, const Lane& lane) const;

  const std::vector<Program::Work>& work_;
  std::vector<std::string> names_;  // for profilers
  size_t forward_operations_ = 0;
  Bound bound_;
  const Lanes& lanes_;
  Event fork_;
  std::vector<Event> joins_;  // a ring, by operation
};

}  // namespace cnnbench::cuda
