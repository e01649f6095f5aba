#pragma once

#include "backend/backend.h"
#include "suite/deviation.h"

namespace cnnbench {

struct TensorCheck {
  TensorId tensor;
  int step;
  Deviation deviation;
  Deviation limit;

  double share() const { return deviation.share_of(limit); }
};

// About the most host memory that checking one of the operations takes.
size_t checking_bytes(const Plan& plan);

// Runs one operation of an executable's first step, gives the inputs that the device really had to
// the reference, and compares every output that the device stores. The executable has reuse off.
std::vector<TensorCheck> check_operation(const Plan& plan, Executable& executable, size_t index);

}  // namespace cnnbench
