#pragma once

#include "backend/cuda/step_queue.h"

namespace cnnbench::cuda {

// With no `lanes` it has its choices and cannot bind.
std::unique_ptr<Executable> make_executable(Program program, Reuse reuse, const Lanes* lanes,
                                            int compute_capability, std::vector<std::string> notes);

}  // namespace cnnbench::cuda
