#pragma once

#include "harness/benchmark.h"

namespace cnnbench {

record::ModelFacts model_facts(const Graph& graph);

// Describes the run for its record.
record::Config config_record(const Model& model, const BenchmarkSettings& settings, int threads);

}  // namespace cnnbench
