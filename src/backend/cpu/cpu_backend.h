#pragma once

#include "backend/backend.h"

namespace cnnbench {

// oneDNN and our own kernels. Zero threads means one for each usable core. The vector width is the
// widest that oneDNN uses, so ONEDNN_MAX_CPU_ISA limits both.
std::unique_ptr<Backend> open_cpu_backend(int threads = 0);

}  // namespace cnnbench
