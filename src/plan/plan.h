#pragma once

#include <string>
#include <vector>

#include "plan/step.h"
#include "plan/training.h"

namespace cnnbench {

// Every tensor has four dimensions. Weights are [filters, height, width, channels of a group], and
// a value for each channel is [1, 1, 1, channels].
struct Dims {
  int64_t n = 1;
  int64_t h = 1;
  int64_t w = 1;
  int64_t c = 1;

  int64_t pixels() const { return h * w; }
  int64_t rows() const { return n * h * w; }
  int64_t size() const { return n * h * w * c; }
  bool operator==(const Dims&) const = default;
};

enum class Role {
  kInput,
  kLabels,
  kActivation,
  kGradient,  // of an activation
  kMask,
  kStatistic,
  kResult,  // loss and accuracy
  kParameter,
  kParameterGradient,
  kState,  // running statistics and the optimiser's moments
};

// What a tensor holds before the first step: `constant` plus noise of this deviation.
struct Initial {
  double constant = 0;
  double deviation = 0;
};

struct Tensor {
  std::string name;
  Role role;
  Dims dims;
  Initial initial{};
  // For a parameter's gradient or moment, that parameter: a back end lays them out alike.
  TensorId parameter = kNoTensor;

  // It has a value before the first step and keeps one between steps.
  bool persistent() const {
    return role == Role::kInput || role == Role::kLabels || role == Role::kParameter ||
           role == Role::kState;
  }
  bool holds_images() const {
    return role == Role::kInput || role == Role::kActivation || role == Role::kGradient ||
           role == Role::kMask;
  }
};

struct LayerLabel {
  std::string name;
  std::string type;
};

// One step of training or inference as a list of unfused steps. Apart from persistent tensors,
// each tensor is written by exactly one step.
struct Plan {
  Training training;
  int64_t classes = 0;
  std::vector<LayerLabel> layers;  // the graph's, then the loss and the update
  std::vector<Tensor> tensors;
  std::vector<Step> steps;
  TensorId input = kNoTensor;
  TensorId labels = kNoTensor;
  TensorId loss = kNoTensor;
  TensorId accuracy = kNoTensor;

  const Dims& dims(TensorId id) const { return tensors[id].dims; }
  TensorId tensor_count() const { return static_cast<TensorId>(tensors.size()); }
};

// For each tensor, the positions of the steps that read it.
std::vector<std::vector<int>> readers(const Plan& plan);

// Whether the weights cover the whole input, which makes the step one matrix product.
bool is_dense(const Plan& plan, const step::Convolution& convolution);

// Two for each multiply-add of a convolution or dense layer. Other steps count as none.
int64_t flops(const Plan& plan, const Action& action);

}  // namespace cnnbench
