#pragma once

#include "backend/backend.h"

namespace cnnbench {

// Returns one step in Chrome's trace format, with a slice for each layer in each phase. The fused
// ops were timed one by one, so the slices are laid end to end.
std::string trace_text(const Plan& plan, const std::vector<FusedOp>& fused_ops,
                       const std::vector<double>& seconds, const std::string& device_name);

}  // namespace cnnbench
