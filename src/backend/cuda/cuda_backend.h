#pragma once

#include "backend/backend.h"
#include "backend/cards.h"

namespace cnnbench::cuda {

// Above zero, `memory_fraction` is the share of the card's memory that an executable may take.
std::unique_ptr<Backend> open_backend(int gpu_index, double memory_fraction = 0);

// Plans for a card with the real cuDNN, and cannot bind.
std::unique_ptr<Backend> describe_backend(const Card& card);

}  // namespace cnnbench::cuda
