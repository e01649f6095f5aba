#pragma once

#include "backend/cuda/ops/program.h"

// These functions find the fastest program that fits in a card's memory.
namespace cnnbench::cuda {

size_t arena_bytes(const Program& program, Reuse reuse);

// Describes the program without anything that takes optional memory. It has no engines and cannot
// run.
Program smallest_program(const Plan& plan, const Layout& layout, const DeviceInfo& device,
                         const PrepareOptions& options);

struct MemoryBudget {
  size_t slow_bytes;  // the slow part of DeviceInfo::usable_bytes, used only if necessary
  // The bytes that an arena may take once its engines' code is loaded.
  std::function<size_t()> room;
};

// Workspace comes first, since a Winograd or FFT engine can halve a convolution's time. Each
// convolution may have what is free at its own point in the step. Then epilogues, persistent batch
// norm and the side stream are each kept if they still fit.
Program fit_program(const Plan& plan, const DeviceInfo& device, const PrepareOptions& options,
                    Settings settings, const MemoryBudget& memory, EngineChooser& engines,
                    std::vector<std::string>& notes);

}  // namespace cnnbench::cuda
