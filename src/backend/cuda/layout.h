#pragma once

#include "backend/cuda/engine.h"

namespace cnnbench::cuda {

struct Layout {
  bool channels_last = false;
  std::vector<Storage> storages;  // for each tensor

  gpu::Images images(TensorId id) const;
};

// NHWC with padded channels where tensor cores will do the work, else NCHW. A `slim_input` is
// padded to four channels and not to eight, if may_have_slim_input allows.
Layout choose_layout(const Plan& plan, int compute_capability, LayoutRequest request,
                     bool slim_input = false);
bool may_have_slim_input(const Plan& plan, const Layout& layout);

bool has_tensor_cores(int compute_capability, Precision precision);
gpu::Element element_of(DataType type);

}  // namespace cnnbench::cuda
