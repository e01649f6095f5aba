#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "plan/op.h"
#include "plan/training.h"

namespace cnnbench {

// Every tensor has four dimensions. Weights are [filters, height, width, channels per group], and a
// tensor with one value per channel is [1, 1, 1, channels].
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
  kTarget,  // what an output that is no class scores should be
  kActivation,
  kGradient,  // the gradient of an activation
  kMask,
  kStatistic,
  kResult,  // loss and accuracy
  kParameter,
  kParameterGradient,
  kState,  // running statistics and the optimiser's moments
};

// Before the first step, a tensor holds `constant` plus noise with this standard deviation, or
// else the `values` that its model brought.
struct Initial {
  double constant = 0;
  double deviation = 0;
  TensorValues values{};
};

struct Tensor {
  std::string name;
  Role role;
  Dims dims;
  Initial initial{};
  // For a parameter's gradient or moment, this names the parameter. A back end gives them the same
  // layout.
  TensorId parameter = kNoTensor;

  // A persistent tensor has a value before the first step and keeps one between steps.
  bool persistent() const { return is_data() || is_learned(); }
  bool is_data() const {
    return role == Role::kInput || role == Role::kLabels || role == Role::kTarget;
  }
  bool is_learned() const { return role == Role::kParameter || role == Role::kState; }
  bool holds_images() const {
    return role == Role::kInput || role == Role::kActivation || role == Role::kGradient ||
           role == Role::kMask || role == Role::kTarget;
  }
};

struct LayerLabel {
  std::string name;
  std::string type;
};

// A value that the objective judges. It lasts to the end of the step, and a step dump has its name.
struct PlanOutput {
  std::string name;
  TensorId tensor;
  TensorId target = kNoTensor;  // a classifier has the labels instead
};

// A plan is one step of training or inference as a list of unfused ops. Apart from persistent
// tensors, each tensor is written by exactly one op.
struct Plan {
  Training training;
  int64_t classes = 1;             // synthetic labels are below this
  std::vector<LayerLabel> layers;  // the graph's layers, then the loss and the update
  std::vector<Tensor> tensors;
  std::vector<Op> ops;
  TensorId input = kNoTensor;
  TensorId labels = kNoTensor;
  std::vector<PlanOutput> outputs;
  TensorId loss = kNoTensor;
  TensorId metrics = kNoTensor;  // see Metrics

  const Dims& dims(TensorId id) const { return tensors[id].dims; }
  TensorId tensor_count() const { return static_cast<TensorId>(tensors.size()); }
};

// Returns, for each tensor, the positions of the ops that read it.
std::vector<std::vector<int>> readers(const Plan& plan);

// Whether the weights cover the whole input, which makes the convolution one GEMM.
bool is_dense(const Plan& plan, const op::Convolution& convolution);

// Whether the op is a convolution that has `tensor` as its x, with one group and a window.
bool convolves(const Plan& plan, const OpKind& kind, TensorId tensor);

// Whether each group of the convolution is one channel of its input and one of its output.
bool is_depthwise(const Plan& plan, const op::Convolution& convolution);

// Whether the window takes the mean of all pixels of `x`.
bool is_global_mean(const op::PoolWindow& window, const Dims& x);

// Counts two flops per multiply-add of a convolution or dense layer. Other ops count as zero.
int64_t flops(const Plan& plan, const OpKind& kind);

}  // namespace cnnbench
