#pragma once

#include "backend/backend.h"

namespace cnnbench::support {

// Called after each operation for each stored tensor that it wrote. It may change the values.
using Tamper = std::function<void(const Plan&, const Op&, TensorId, std::vector<float>& values)>;

// `inner` with faults or rounding of a test's making. `inner` must outlive the result.
std::unique_ptr<Backend> tampered(Backend& inner, Tamper tamper);

}  // namespace cnnbench::support
