#pragma once

#include "cli/flags.h"
#include "graph/model.h"
#include "plan/training.h"

namespace cnnbench::cli {

FlagGroup training_flags();

// Everything but the precision, which depends on the device. Flags combine as they do in
// tf_cnn_benchmarks.
Training read_training(const Arguments& arguments, const Model& model);

// A sentence for each given flag that `training` makes no use of.
std::vector<std::string> idle_training_flags(const Arguments& arguments, const Model& model,
                                             const Training& training);

}  // namespace cnnbench::cli
