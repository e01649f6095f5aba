#pragma once

#include <optional>
#include <string>

// The settings that a run works with and that its record embeds. Each member has the name of its
// flag, which is also its key in a record. CONTRIBUTING.md says how to add one.
namespace cnnbench {

// The value of --image_size. Zero stands for the model's own size.
struct ImageSize {
  int height = 0;
  int width = 0;

  explicit operator bool() const { return height > 0; }
  // Returns "224" for a square, and otherwise "240x320".
  std::string text() const {
    return (height == width ? "" : std::to_string(height) + "x") + std::to_string(width);
  }
  bool operator==(const ImageSize&) const = default;
};

// What the timed steps are.
enum class Mode {
  kBenchmark,  // training, or inference with --forward_only
  kTrainingWithEvaluation,
  kEvaluation,     // inference on the validation images, whose accuracy is the result
  kTrainingInput,  // the input pipeline alone
  kEvaluationInput,
};

inline bool has_network(Mode mode) {
  return mode < Mode::kTrainingInput;
}
inline bool times_validation_images(Mode mode) {
  return mode == Mode::kEvaluation || mode == Mode::kEvaluationInput;
}

// As in tf_cnn_benchmarks, zero means "not given" for the settings of the rate.
struct OptimizerSettings {
  std::optional<double> init_learning_rate{};
  std::string piecewise_learning_rate_schedule{};
  double num_epochs_per_decay = 0;
  double learning_rate_decay_factor = 0;
  double minimum_learning_rate = 0;
  double num_learning_rate_warmup_epochs = 0;
  double resnet_base_lr = 0;
  double weight_decay = 4e-5;
  std::optional<double> gradient_clip{};
  double momentum = 0.9;
  double rmsprop_decay = 0.9;
  double rmsprop_momentum = 0.9;
  double rmsprop_epsilon = 1;
  double adam_beta1 = 0.9;
  double adam_beta2 = 0.999;
  double adam_epsilon = 1e-8;
  // In fp16 the loss is multiplied by this, so that small gradients do not round to zero.
  double fp16_loss_scale = 128;
  // Automatic scaling skips a step whose gradients overflow and halves the scale. It doubles the
  // scale after so many steps without overflow.
  bool fp16_enable_auto_loss_scale = false;
  int fp16_inc_loss_scale_every_n = 1000;
};

// How training images are streamed.
struct StreamSettings {
  bool distortions = false;
  bool datasets_use_caching = false;
  bool datasets_repeat_cached_sample = false;
  int datasets_num_private_threads = 0;  // zero gives each rank its share of the host
};

}  // namespace cnnbench
