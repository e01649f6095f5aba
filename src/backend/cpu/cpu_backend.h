#pragma once

#include "backend/backend.h"
#include "backend/probe.h"

namespace cnnbench {

// The CPU back end runs on oneDNN and our own kernels. Zero threads means one per usable core. Our
// kernels use the widest vectors that oneDNN uses, so ONEDNN_MAX_CPU_ISA limits both.
std::unique_ptr<Backend> open_cpu_backend(int threads = 0);

std::unique_ptr<Probe> open_cpu_probe(int threads);

}  // namespace cnnbench
