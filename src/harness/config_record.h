#pragma once

#include "harness/benchmark.h"

namespace cnnbench {

// Records the settings under their flags' names. A setting that the run does not use stays empty.
record::Config config_record(const Model& model, const BenchmarkSettings& settings, int threads);

}  // namespace cnnbench
