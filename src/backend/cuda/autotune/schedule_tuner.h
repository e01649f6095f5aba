#pragma once

#include "backend/cuda/ops/step_queue.h"
#include "backend/cuda/runtime/captured_graph.h"

namespace cnnbench::cuda {

// Runs the step once, so that the libraries can allocate, and captures it.
CapturedGraph capture_step(const StepQueue& queue, Schedule schedule, cudaStream_t stream);

// A trial holds a bound program whose tensors have their initial values. Its steps are frozen: they
// change no weights, so each step repeats the one before.
struct ScheduleTrial {
  const Program& program;
  const Arena& arena;
  const StepQueue& queue;
  const Streams& streams;
  // Fills the buffers that a step recomputes with NaN. A kernel that ran too early would otherwise
  // find the right values from the step before.
  std::function<void()> poison;
};

// First compares the captured plain step with the same step launched call by call. Then tries the
// side stream, small blocks and PDL in turn. Each is adopted if it makes the step faster and the
// loss and gradients agree with those of the plain schedule. On entry `step` is the plain
// schedule's graph, which takes about `step_seconds`. On return it is the winner's graph.
Schedule adopt_fastest_schedule(const ScheduleTrial& trial, CapturedGraph& step,
                                double step_seconds, const Progress& progress, Choices& report);

}  // namespace cnnbench::cuda
