#pragma once

#include <functional>
#include <vector>

#include "plan/plan.h"

namespace cnnbench {

// Neighbouring steps that a back end runs as one: positions [first, end) of Plan::steps.
struct Group {
  int first = 0;
  int end = 0;
  bool operator==(const Group&) const = default;
};

// The sum of a new gradient and an earlier one, done by the producer of the new one.
struct FoldedSum {
  TensorId addend = kNoTensor;
  TensorId sum = kNoTensor;

  explicit operator bool() const { return sum != kNoTensor; }
  TensorId sum_or(TensorId gradient) const { return *this ? sum : gradient; }
};

// A forward convolution, then either a bias and perhaps a ReLU, or its output's statistics. Or a
// data gradient and perhaps a sum.
struct ConvolutionChain {
  const step::Convolution* convolution = nullptr;
  const step::Bias* bias = nullptr;
  const step::Activate* relu = nullptr;
  const step::Statistics* statistics = nullptr;

  FoldedSum folded{};

  TensorId result() const {
    return relu != nullptr ? relu->y
                           : (bias != nullptr ? bias->y : folded.sum_or(convolution->result()));
  }
};

// y = activate(normalize(x) or x + bias, plus residual), with any of the steps left out. The
// residual may go through a batch norm of its own. With `pool`, y = activate(pool(normalize(x))).
struct ForwardChain {
  const step::Statistics* statistics = nullptr;
  const step::Normalize* normalize = nullptr;
  const step::Normalize* normalize_residual = nullptr;
  const step::Pool* pool = nullptr;
  const step::Bias* bias = nullptr;
  const step::Activate* activate = nullptr;
  TensorId x = kNoTensor;
  TensorId residual = kNoTensor;
  TensorId y = kNoTensor;  // absent for statistics alone
};

// g = (dy + second_dy) * activate', then the gradient of a bias or a batch norm from g. A
// second batch norm may share g. With `pool`, g goes back through that pool to reach the norm.
struct BackwardChain {
  const step::ActivateGradient* activate = nullptr;
  const step::PoolGradient* pool = nullptr;
  const step::BiasGradient* bias = nullptr;
  const step::NormalizeGradient* normalize = nullptr;
  const step::NormalizeGradient* second_normalize = nullptr;
  TensorId dy = kNoTensor;
  TensorId second_dy = kNoTensor;
  TensorId g = kNoTensor;  // absent where it is `dy` itself
  bool g_is_read_later = false;
  FoldedSum folded{};  // of the batch norm's dx
};

// A pool's gradient, then either a sum or the gradients of the activation before a max pool and of
// its bias. The slope at a maximum follows from the pool's output, so those two need only that.
struct PoolGradientChain {
  const step::PoolGradient* pool = nullptr;
  const step::ActivateGradient* activate = nullptr;
  const step::BiasGradient* bias = nullptr;
  FoldedSum folded{};

  TensorId result() const { return activate != nullptr ? activate->dx : folded.sum_or(pool->dx); }
};

struct Updates {
  std::vector<step::Update> steps;
};

// A group as a back end sees it. The pointers lead into the plan.
struct Fusion {
  Group group;
  std::variant<ConvolutionChain, ForwardChain, BackwardChain, Updates, const step::Pool*,
               PoolGradientChain, const step::Gather*, const step::Dropout*,
               const step::DropoutGradient*, const step::Lrn*, const step::LrnGradient*,
               const step::Loss*, const step::LoadBatch*, const step::SquaredError*,
               const step::TiedGradient*>
      work;
};

struct FusionRules {
  // Off, every step but the updates is a group of its own.
  bool enabled = true;
  // Asked about each convolution that has something to fuse with.
  std::function<bool(const ConvolutionChain&)> accepts;
  // Whether a gradient's producer takes on the steps after it.
  bool folds = false;
  // Whether two batch norms whose outputs are added run as one.
  bool paired_norms = false;
  // Whether a batch norm, a max pool and a ReLU run as one.
  bool pooled_norms = false;
};

// Covers the plan's steps, in order.
std::vector<Fusion> fuse(const Plan& plan, const FusionRules& rules);

}  // namespace cnnbench
