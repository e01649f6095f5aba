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

// A forward convolution, then either a bias and perhaps a ReLU, or its output's statistics.
struct ConvolutionChain {
  const step::Convolution* convolution = nullptr;
  const step::Bias* bias = nullptr;
  const step::Activate* relu = nullptr;
  const step::Statistics* statistics = nullptr;

  TensorId result() const {
    return relu != nullptr ? relu->y : (bias != nullptr ? bias->y : convolution->result());
  }
};

// y = activate(normalize(x) or x + bias, plus residual), with any of the steps left out.
struct ForwardChain {
  const step::Statistics* statistics = nullptr;
  const step::Normalize* normalize = nullptr;
  const step::Bias* bias = nullptr;
  const step::Activate* activate = nullptr;
  TensorId x = kNoTensor;
  TensorId residual = kNoTensor;
  TensorId y = kNoTensor;  // absent for statistics alone
};

// g = (dy + second_dy) * activate', then the gradient of a bias or a batch norm from g.
struct BackwardChain {
  const step::ActivateGradient* activate = nullptr;
  const step::BiasGradient* bias = nullptr;
  const step::NormalizeGradient* normalize = nullptr;
  TensorId dy = kNoTensor;
  TensorId second_dy = kNoTensor;
  TensorId g = kNoTensor;  // absent where it is `dy` itself
  bool g_is_read_later = false;
};

struct Updates {
  std::vector<step::Update> steps;
};

// A group as a back end sees it. The pointers lead into the plan.
struct Fusion {
  Group group;
  std::variant<ConvolutionChain, ForwardChain, BackwardChain, Updates, const step::Pool*,
               const step::PoolGradient*, const step::Gather*, const step::Dropout*,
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
};

// Covers the plan's steps, in order.
std::vector<Fusion> fuse(const Plan& plan, const FusionRules& rules);

}  // namespace cnnbench
