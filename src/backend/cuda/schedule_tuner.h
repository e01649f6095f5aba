#pragma once

#include "backend/cuda/replay.h"
#include "backend/cuda/step_queue.h"

namespace cnnbench::cuda {

// Runs the step once, so that the libraries can allocate, and captures it.
Replay capture_step(const StepQueue& queue, Schedule schedule, cudaStream_t stream);

// A bound program whose tensors have their first values. Its steps are frozen, so each repeats the
// one before.
struct ScheduleTrial {
  const Program& program;
  const Arena& arena;
  const StepQueue& queue;
  const Lanes& lanes;
  // Fills the buffers that a step recomputes with NaN. A kernel that ran too early would otherwise
  // find the right values from the step before.
  std::function<void()> poison;
};

// Tries the side stream, small blocks and PDL in turn. One is adopted if the step is faster with it
// and its loss and gradients agree with those of the plain schedule. `step` is the plain
// schedule's, which takes about `step_seconds`, and becomes the winner's.
Schedule adopt_fastest_schedule(const ScheduleTrial& trial, Replay& step, double step_seconds,
                                const Progress& progress, std::vector<std::string>& notes);

}  // namespace cnnbench::cuda
