#pragma once

#include "backend/cuda/engines/engine.h"

namespace cnnbench::cuda {

struct Layout {
  bool channels_last = false;
  std::vector<Storage> storages;  // one per tensor

  gpu::Images images(TensorId id) const;
};

// Chooses NHWC with padded channels if tensor cores will do the work, and NCHW otherwise. With
// `slim_input`, the input is padded to four channels instead of eight. Ask may_have_slim_input
// first.
Layout choose_layout(const Plan& plan, int compute_capability, LayoutRequest request,
                     bool slim_input = false);
bool may_have_slim_input(const Plan& plan, const Layout& layout);

bool has_tensor_cores(int compute_capability, Precision precision);

}  // namespace cnnbench::cuda
