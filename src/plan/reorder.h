#pragma once

#include "plan/plan.h"

namespace cnnbench {

// A ResNet block with a projection shortcut adds the outputs of two batch norms. This moves the
// shortcut's norm next to the main path's, in the forward and in the backward pass, so that one
// kernel can do both. No result changes.
void pair_added_norms(Plan& plan);

}  // namespace cnnbench
