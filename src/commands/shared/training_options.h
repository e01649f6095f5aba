#pragma once

#include "commands/shared/flags.h"
#include "graph/model.h"
#include "plan/training.h"

// The flags that set the optimizer, the learning rate and the loss scale.
namespace cnnbench::commands {

// The flags set the members of a Training. A batch size or a loss scale of zero was not given.
inline Training unset_training() {
  return {.batch_size = 0, .optimizer = {.settings = {.fp16_loss_scale = 0}}};
}

Flags training_flags(Training& training);

// Sets everything but the precision, which depends on the device. Flags combine as they do in
// tf_cnn_benchmarks.
Training read_training(const Training& given, const Model& model);

// Returns a sentence for each given flag that has no effect on this model at this precision.
Words idle_training_flags(const OptimizerSettings& options, const Model& model,
                          Precision precision);

}  // namespace cnnbench::commands
