#pragma once

#include "commands/commands.h"
#include "graph/model.h"
#include "plan/training.h"

// The flags that set the optimizer, the learning rate and the loss scale.
namespace cnnbench::commands {

// As in tf_cnn_benchmarks, zero means "not given" unless the member is optional.
struct TrainingOptions {
  Training direct{.batch_size = 0};  // the flags that set a member of Training directly
  std::optional<double> init_learning_rate{};
  std::string piecewise_schedule{};
  double num_epochs_per_decay = 0;
  double decay_factor = 0;
  double minimum_learning_rate = 0;
  double warmup_epochs = 0;
  double resnet_base_lr = 0;
  std::optional<double> gradient_clip{};
  double fp16_loss_scale = 0;
};

Flags training_flags(TrainingOptions& options);

// Sets everything but the precision, which depends on the device. Flags combine as they do in
// tf_cnn_benchmarks.
Training read_training(const TrainingOptions& options, const Model& model);

// Returns a sentence for each given flag that has no effect on this model at this precision.
Words idle_training_flags(const TrainingOptions& options, const Model& model, Precision precision);

}  // namespace cnnbench::commands
