#pragma once

#include "harness/benchmark.h"

namespace cnnbench {

// Pre-trains each hidden layer of a perceptron on the outputs of those below, by plain SGD at
// `pretraining_rate`, and then trains the whole from those weights as `settings` say. Each stage is
// a run of the same length. An interrupted one is the last.
std::vector<record::Record> run_stages(Backend& backend, const Model& model,
                                       BenchmarkSettings settings, double pretraining_rate,
                                       const BenchmarkWatcher& watcher = {});

}  // namespace cnnbench
