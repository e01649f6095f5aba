#pragma once

#include "harness/benchmark.h"

namespace cnnbench {

// The settings under their flags' names. One that takes no part in the run is left empty.
record::Config config_record(const Model& model, const BenchmarkSettings& settings, int threads);

}  // namespace cnnbench
