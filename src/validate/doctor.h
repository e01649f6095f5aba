#pragma once

#include "device/choose_device.h"
#include "report/findings.h"

namespace cnnbench {

// Checks each nvidia::Link from the card to a CUDA context, and adds a finding for it. If a link is
// broken, the result has no back end. A missing GPU is a broken link, unless the CPU was asked for.
ChosenDevice walk_chain(const DeviceRequest& request, report::Findings& findings);

// Runs three small jobs with known answers. Each finding says on which device its job ran.
void try_small_jobs(const ChosenDevice& device, report::Findings& findings);

report::Findings run_doctor(const DeviceRequest& request);

// Returns the reason for skipping later checks, if `findings` has a failure.
std::string after_failure(const report::Findings& findings);

}  // namespace cnnbench
