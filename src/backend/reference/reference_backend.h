#pragma once

#include "backend/backend.h"

namespace cnnbench {

// Plain fp64 loops on one thread, unfused and with no reuse of memory.
std::unique_ptr<Backend> open_reference_backend();

}  // namespace cnnbench
