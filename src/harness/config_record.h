#pragma once

#include "harness/benchmark.h"

namespace cnnbench {

record::ModelFacts model_facts(const Graph& graph);

// Describes the run for its record.
record::Config config_record(const Model& model, const BenchmarkSettings& settings, int threads);

// Sets the number of timed steps, and the epochs that they make.
void set_length(int64_t steps, const Training& training, record::Config& config);

}  // namespace cnnbench
