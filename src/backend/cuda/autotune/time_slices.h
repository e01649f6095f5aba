#pragma once

#include "backend/cuda/runtime/runtime.h"

// A card that is shared with other VMs or processes runs each of them for a slice of 1 to 30 ms in
// turn. A time that includes a slice of other work says nothing about an engine.
namespace cnnbench::cuda {

// A shorter gap is ordinary jitter. A longer one is more than the slices of all neighbours.
constexpr double kShortestLostSeconds = 5e-4;
constexpr double kLongestLostSeconds = 0.1;

// Fills `memory` many times in a row, and returns whether the card stood still between two of those
// times. This finds a busy neighbour even where it slows every long engine alike. Slices much
// longer than `engine_seconds` leave some samples whole, so it does not wait for those.
bool loses_time_slices(void* memory, size_t bytes, double engine_seconds, cudaStream_t stream);

}  // namespace cnnbench::cuda
