#pragma once

#include "backend/backend.h"

namespace cnnbench {

// The reference back end runs plain fp64 loops on one thread, with no fusion and no reuse of
// memory.
std::unique_ptr<Backend> open_reference_backend();

}  // namespace cnnbench
