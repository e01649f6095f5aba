#pragma once

#include "backend/cuda/program.h"

// Finding the fastest program that fits in a card's memory.
namespace cnnbench::cuda {

size_t arena_bytes(const Program& program, Reuse reuse);

// The program without anything that takes optional memory. It has no engines and cannot run.
Program smallest_program(const Plan& plan, const Layout& layout, const DeviceInfo& device,
                         const PrepareOptions& options);

struct MemoryBudget {
  size_t slow_bytes;             // of DeviceInfo::usable_bytes, to be used only if they must be
  std::function<size_t()> room;  // what an arena may take, now that its engines' code is loaded
};

// Workspace comes first, since a Winograd or FFT engine can halve a convolution's time. Each
// convolution may have what is free at its own point in the step. Then epilogues, persistent batch
// norm and the side stream are each kept if they still fit.
Program fit_program(const Plan& plan, const DeviceInfo& device, const PrepareOptions& options,
                    bool can_overlap, const MemoryBudget& memory, EngineChooser& engines,
                    std::vector<std::string>& notes);

}  // namespace cnnbench::cuda
