#pragma once

#include "device/choose_device.h"
#include "distributed/process_group.h"
#include "report/findings.h"

// Runs `validate` on several GPUs at once, with one rank per GPU.
namespace cnnbench {

// The barriers of a validation, in order. A rank may skip any of them except the last.
enum class Stage { kCheck, kChecked, kCopies, kModel, kBurnIn, kEnd };

// A barrier that waits until every rank is at this stage or a later one.
void barrier_at(ProcessGroup& process_group, Stage stage);
// Like barrier_at, but the ranks continue one at a time: each waits until the rank before it has
// reached its next barrier.
void take_turn_at(ProcessGroup& process_group, Stage stage);

// All ranks must call this last. It runs the all-reduce check, and returns the merged findings of
// all GPUs.
report::Findings finish_together(ProcessGroup& process_group, int gpu_index,
                                 const ChosenDevice& device, report::Findings mine,
                                 double min_bus_bytes_per_sec);

// Keeps the worst result among the GPUs for each check, and adds a check that GPUs of the same kind
// have similar speeds.
report::Findings merge_findings(std::vector<report::Findings> devices);

}  // namespace cnnbench
