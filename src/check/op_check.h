#pragma once

#include "backend/backend.h"
#include "check/deviation.h"

namespace cnnbench {

struct TensorCheck {
  TensorId tensor;
  int op;
  Deviation deviation;
  Deviation limit;

  double share() const { return deviation.share_of(limit); }
};

// Estimates the peak host memory that is needed to check one fused op.
size_t checking_bytes(const Plan& plan);

// Runs one fused op of an executable's first step. The reference gets the inputs that the device
// really had, and every output that the device stores is compared. Memory reuse must be off.
std::vector<TensorCheck> check_fused_op(const Plan& plan, Executable& executable, size_t index);

}  // namespace cnnbench
