#pragma once

#include "backend/backend.h"
#include "distributed/process_group.h"
#include "record/record.h"

// The collective calls of a multi-device run. All ranks must call each function at the same point.
namespace cnnbench {

// Refuses ranks that were given different work, and lists all ranks' devices in the record.
void introduce_replicas(ProcessGroup& process_group, record::Record& record);

// Fails unless every parameter has the same bits on all ranks.
void require_equal_replicas(ProcessGroup& process_group, const Plan& plan, TensorStore& tensors);

// Adds every rank's notes and `own_images_per_sec` to the record. If no gradients were exchanged,
// the total speed is the sum of the ranks' speeds.
void merge_replicas(ProcessGroup& process_group, double own_images_per_sec, record::Record& record);

}  // namespace cnnbench
