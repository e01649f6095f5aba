#pragma once

#include "backend/backend.h"
#include "graph/graph.h"

// Checks that a plan fits in a device's memory, and makes it ready for its first step.
namespace cnnbench {

// Returns the largest batch size that fits the device with no optional workspace, or zero.
int64_t largest_batch(const Backend& backend, const Graph& graph, Training training,
                      const PrepareOptions& options);

// Fails with Status::kOutOfMemory, naming the largest batch that fits. Nothing is allocated.
void require_fit(const Backend& backend, const Graph& graph, const Training& training,
                 const PrepareOptions& options);

// Returns the values of a persistent tensor before the first step.
std::vector<float> initial_values(const Plan& plan, TensorId tensor);

// Binds a prepared plan, and gives its tensors their initial values.
void initialise(Executable& executable, const Plan& plan, const PrepareOptions& options);

// Prepares the plan on the back end, and then calls `initialise`.
std::unique_ptr<Executable> set_up(Backend& backend, const Plan& plan,
                                   const PrepareOptions& options);

}  // namespace cnnbench
