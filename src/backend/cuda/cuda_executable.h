#pragma once

#include "backend/cuda/ops/step_queue.h"

namespace cnnbench::cuda {

// Without `streams`, the executable reports its choices but cannot bind. `report` holds the notes
// and faults so far.
std::unique_ptr<Executable> make_executable(Program program, Reuse reuse, const Streams* streams,
                                            int compute_capability, Choices report);

}  // namespace cnnbench::cuda
