#pragma once

#include <functional>
#include <vector>

#include "plan/plan.h"

// Fusion groups a plan's consecutive ops into fused ops, so that the tensors between them need not
// be written to memory and read back.
//
// A chain is such a run of ops in a fixed pattern, in which each op feeds the next: for example a
// batch norm, a residual Add and a ReLU. Each chain type below has one slot per op of its pattern,
// and a null slot means that the op is absent. So one set of kernels serves every part of the
// pattern, down to a single op. Fusion never reorders ops, and FusionRules lets each back end turn
// off the patterns that it cannot run.
namespace cnnbench {

// A group is the consecutive ops that make one fused op: positions [first, end) of Plan::ops.
struct Group {
  int first = 0;
  int end = 0;
  bool operator==(const Group&) const = default;
};

// A folded sum is an Add of a new gradient and an earlier one, `addend`. The kernel that computes
// the new gradient does the Add too, and stores only `sum`.
struct FoldedSum {
  TensorId addend = kNoTensor;
  TensorId sum = kNoTensor;

  explicit operator bool() const { return sum != kNoTensor; }
  TensorId sum_or(TensorId gradient) const { return *this ? sum : gradient; }
};

// In training, this chain is an fprop followed either by a bias and perhaps a ReLU, or by its
// output's statistics. It can also be a dgrad with an optional folded sum, or a wgrad alone.
// In inference it is activate(normalize(fprop + bias) + residual), with any activation.
struct ConvolutionChain {
  const op::Convolution* convolution = nullptr;
  const op::Bias* bias = nullptr;
  const op::Normalize* normalize = nullptr;
  const op::Add* add = nullptr;
  const op::Activate* activate = nullptr;
  const op::Statistics* statistics = nullptr;
  TensorId residual = kNoTensor;  // the other input of `add`

  FoldedSum folded{};

  // Whether a value is added to each channel, once a batch norm is folded into the weights.
  bool has_bias() const { return bias != nullptr || normalize != nullptr; }

  TensorId result() const {
    TensorId last = folded.sum_or(convolution->result());
    last = bias != nullptr ? bias->y : last;
    last = normalize != nullptr ? normalize->y : last;
    last = add != nullptr ? add->y : last;
    return activate != nullptr ? activate->y : last;
  }
};

// y = activate((normalize(x) or x + bias) * gate + residual), where any of the ops may be absent.
// The residual may go through a batch norm of its own, and `mean` is the global average of y that
// squeeze-and-excitation takes. With `pool`, y = activate(pool(normalize(x))).
struct ForwardChain {
  const op::Statistics* statistics = nullptr;
  const op::Normalize* normalize = nullptr;
  const op::Normalize* normalize_residual = nullptr;
  const op::Pool* pool = nullptr;
  const op::Bias* bias = nullptr;
  const op::Gate* gate = nullptr;
  const op::Activate* activate = nullptr;
  const op::Pool* mean = nullptr;
  TensorId x = kNoTensor;
  TensorId residual = kNoTensor;
  TensorId y = kNoTensor;  // absent if the chain computes only statistics
};

// This batch norm or bias made an activation's input, in the same kernel as the activation. That
// input was not stored, so a backward chain that needs it computes it again from `x`.
struct ActivationInput {
  const op::Normalize* normalize = nullptr;
  const op::Bias* bias = nullptr;
  TensorId x = kNoTensor;
};

// g = (dy * gate + second_dy + the gradient of `mean`) * activate', then the gradient of a bias or
// a batch norm from g. A second batch norm may share g. With `pool`, g goes back through that pool
// to reach the norm.
struct BackwardChain {
  const op::Gate* gate = nullptr;
  const op::PoolGradient* mean = nullptr;
  const op::ActivateGradient* activate = nullptr;
  const op::PoolGradient* pool = nullptr;
  const op::BiasGradient* bias = nullptr;
  const op::NormalizeGradient* normalize = nullptr;
  const op::NormalizeGradient* second_normalize = nullptr;
  TensorId dy = kNoTensor;
  TensorId second_dy = kNoTensor;
  TensorId g = kNoTensor;  // absent if g is `dy` itself
  bool g_is_read_later = false;
  FoldedSum folded{};  // an Add that follows the batch norm's dx
  ActivationInput activation_input{};

  // Whether it has no gate, no layer scale, and no activation but a rectifier.
  bool is_plain() const {
    return gate == nullptr && (normalize == nullptr || !normalize->is_layer_scale()) &&
           (activate == nullptr || kernels::is_rectifier(activate->rule.function));
  }
};

// This chain is a pool's gradient, followed either by a folded sum or by the gradients of the
// activation and the bias before a max pool. The activation's derivative at a maximum follows from
// the pool's output, so those two gradients need only tensors of the pooled size.
struct PoolGradientChain {
  const op::PoolGradient* pool = nullptr;
  const op::ActivateGradient* activate = nullptr;
  const op::BiasGradient* bias = nullptr;
  FoldedSum folded{};

  TensorId result() const { return activate != nullptr ? activate->dx : folded.sum_or(pool->dx); }
};

struct Updates {
  std::vector<op::Update> ops;
};

// A Fusion gives a back end the work of one fused op. Its pointers point into the plan.
struct Fusion {
  Group group;
  std::variant<ConvolutionChain, ForwardChain, BackwardChain, PoolGradientChain, Updates, SingleOp>
      work;
};

struct FusionRules {
  // If this is false, every op except the updates is a group of its own.
  bool enabled = true;
  // The back end decides here whether a convolution is fused with the ops that follow it. In
  // inference it is then asked about each shorter chain in turn.
  std::function<bool(const ConvolutionChain&)> accepts;
  // Whether the kernel that computes a gradient also does the Add, or the activation and bias
  // gradients, after it.
  bool folds = false;
  // Whether two batch norms whose outputs are added run as one.
  bool paired_norms = false;
  // Whether a batch norm, a max pool and a ReLU run as one.
  bool pooled_norms = false;
};

// Returns fusions that cover all of the plan's ops, in order.
std::vector<Fusion> fuse(const Plan& plan, const FusionRules& rules);

}  // namespace cnnbench
