#pragma once

#include "backend/probe.h"

namespace cnnbench::cuda {

// Of the GPU that open_backend last opened.
std::unique_ptr<Probe> open_probe();

}  // namespace cnnbench::cuda
