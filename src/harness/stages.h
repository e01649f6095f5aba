#pragma once

#include "harness/benchmark.h"

namespace cnnbench {

// Pre-trains each hidden layer of a perceptron on the outputs of the layers below, by plain SGD at
// `pretraining_rate`. Then it fine-tunes the whole network with `settings`. Each stage is a run of
// the same length, and no stage follows an interrupted one.
std::vector<record::Record> run_stages(Backend& backend, const Model& model,
                                       BenchmarkSettings settings, double pretraining_rate,
                                       const BenchmarkWatcher& watcher = {});

}  // namespace cnnbench
