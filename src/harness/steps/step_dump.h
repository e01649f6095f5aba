#pragma once

#include <string>

#include "backend/backend.h"
#include "graph/model.h"
#include "harness/steps/trained.h"

namespace cnnbench {

// Writes the safetensors file of docs/records.md. Exactly one step must have run, after `loaded`
// replaced the initial weights. All ranks of the group call it, and rank 0 writes the step of the
// global batch.
void write_step_dump(const std::string& path, const Model& model, const Plan& plan,
                     const DeviceInfo& device, TensorStore& tensors, const Weights& loaded,
                     ProcessGroup& process_group);

}  // namespace cnnbench
