#pragma once

#include "backend/probe.h"

namespace cnnbench {

std::unique_ptr<Probe> open_cpu_probe(int threads);

}  // namespace cnnbench
