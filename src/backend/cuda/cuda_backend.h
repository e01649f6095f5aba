#pragma once

#include "backend/backend.h"
#include "backend/cards.h"
#include "backend/probe.h"

namespace cnnbench::cuda {

// Above zero, `memory_fraction` is the share of the card's memory that an executable may take.
std::unique_ptr<Backend> open_backend(int gpu_index, double memory_fraction = 0);

// This back end plans for `card` with the real cuDNN. Its executables cannot bind or run.
std::unique_ptr<Backend> describe_backend(const Card& card);

// Returns a probe of the GPU that open_backend last opened.
std::unique_ptr<Probe> open_probe();

}  // namespace cnnbench::cuda
