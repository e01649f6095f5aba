#pragma once

#include "backend/choose_device.h"
#include "report/findings.h"

namespace cnnbench {

// Walks from the card to a context, adding a finding for each link. The result has no back end
// where a link is broken. Unless the CPU is asked for, no GPU is such a break.
ChosenDevice walk_chain(const DeviceRequest& request, report::Findings& findings);

// Three small jobs with known answers, each of which says where it ran.
void try_small_jobs(const ChosenDevice& device, report::Findings& findings);

report::Findings run_doctor(const DeviceRequest& request);

// Why a check did not run, where `findings` has a failure.
std::string after_failure(const report::Findings& findings);

}  // namespace cnnbench
