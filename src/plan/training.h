#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>

#include "graph/schedule.h"
#include "settings/settings.h"

namespace cnnbench {

struct ImageSet;

enum class Precision { kFp32, kTf32, kFp16, kBf16, kFp64 };
constexpr std::array kPrecisionNames = {"fp32", "tf32", "fp16", "bf16", "fp64"};

// The optimisers follow TensorFlow 1's formulas. Momentum is Nesterov momentum.
enum class UpdateMethod { kSgd, kMomentum, kRmsProp, kAdam };
constexpr std::array kOptimizerNames = {"sgd", "momentum", "rmsprop", "adam"};

inline const char* to_string(Precision precision) {
  return kPrecisionNames[static_cast<int>(precision)];
}

inline const char* to_string(UpdateMethod method) {
  return kOptimizerNames[static_cast<int>(method)];
}

// The optimiser turns gradients into new weights. `schedule` follows from the model and `settings`.
struct Optimizer {
  UpdateMethod method = UpdateMethod::kSgd;
  Schedule schedule{};
  OptimizerSettings settings{};
};

// A network sees (byte - mean) / deviation, for each of red, green and blue.
struct Normalisation {
  std::array<float, 3> mean;
  std::array<float, 3> deviation;

  bool operator==(const Normalisation&) const = default;

  static Normalisation alike(float mean, float deviation) {
    return {{mean, mean, mean}, {deviation, deviation, deviation}};
  }
};

// The input gives each step its images and labels. They are drawn from the data set `images`, or
// else the host streams them (see StepRunner::feed). With neither, one synthetic batch repeats.
struct Input {
  std::shared_ptr<const ImageSet> images{};
  std::optional<Normalisation> stream{};
  int64_t epoch_images = 1281167;
  std::optional<Normalisation> images_normalisation{};  // if that is not the data set's own

  bool is_real() const { return images || stream; }
  // Bytes of noise get about the mean and the deviation of a synthetic batch.
  Normalisation host_normalisation() const {
    return stream.value_or(Normalisation::alike(127.5, 74));
  }
};

// The objective says which layers learn, what their targets are, and what a step reports besides
// the loss. Each has a function in plan/lower.cpp.
namespace objective {

// The loss is a sum over the graph's outputs. For a classifier, each term is the softmax
// cross-entropy with the input's labels, and the first output gives the metrics. For any other
// graph, it is the mean squared error from seeded targets, and the metrics are zero.
struct Predict {
  enum Metric { kTop1, kTop5 };
};

// One of pretrainable_layers() learns to give back its own input, as an autoencoder.
struct Pretrain {
  int layer;
};

}  // namespace objective

using Objective = std::variant<objective::Predict, objective::Pretrain>;
using Metrics = std::array<double, 2>;  // the objective names them

// How far training has come. Together with the tensors, this is all that a checkpoint must hold.
struct TrainingState {
  int64_t step = 0;
  int64_t skipped_steps = 0;  // those that overflowed, and so made no update
  int64_t images = 0;
  double loss_scale = 0;  // zero unless it is automatic
  int good_steps = 0;     // since the loss scale last changed
};

// These settings and the model together decide what one step computes.
struct Training {
  int64_t batch_size = 32;
  bool forward_only = false;
  Precision precision = Precision::kFp32;
  uint64_t seed = 1234;

  Optimizer optimizer{};
  Input input{};
  Objective objective{};
  TrainingState start{};
  // In inference, each step then copies its batch of bytes from the host and its outputs back, and
  // ends before the next begins. The batch is the one that was fed, or else noise, so the input has
  // no `images`.
  bool latency = false;

  // Each replica takes `batch_size` images of a step's global batch. `replica` is the index of this
  // replica's share.
  int replica = 0;
  int replicas = 1;

  // Whether each step reads its batch from the host's bytes.
  bool reads_host_batches() const { return input.stream || latency; }

  int64_t global_batch_size() const { return batch_size * replicas; }

  double rate_at(int64_t step) const {
    return optimizer.schedule.rate_at(step, global_batch_size(), input.epoch_images);
  }
};

}  // namespace cnnbench
