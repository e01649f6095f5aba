#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "graph/layer.h"
#include "plan/axis_map.h"

namespace cnnbench {

// A position in Plan::tensors.
using TensorId = int;
constexpr TensorId kNoTensor = -1;

// Training needs three passes of each convolution: forward (fprop), data gradient (dgrad) and
// weight gradient (wgrad).
enum class Pass { kFprop, kDgrad, kWgrad };

// An op's name in tables, and the tensors that it reads and writes. A tensor that is changed in
// place is in both lists, and an absent one may be in either.
struct Signature {
  std::string name;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
};

// These are the unfused ops, on logical shapes. `dx` is the gradient of the loss with respect to
// `x`.
namespace op {

// This op is one pass of y = x * w. Fprop writes `y`. Dgrad writes the gradient `x` and wgrad the
// gradient `w`, and in both `y` is the output's gradient. A dense layer is the case in which `w`
// covers the whole of `x`. A transposed convolution runs dgrad forward, and fprop backward.
struct Convolution {
  Pass pass;
  TensorId x, w, y;
  Extent stride;
  Margins padding;
  int groups;
  Extent dilation{};

  TensorId result() const { return pass == Pass::kFprop ? y : (pass == Pass::kDgrad ? x : w); }
  Signature signature() const {
    if (pass == Pass::kDgrad) {
      return {"data_gradient", {y, w}, {x}};
    }
    return pass == Pass::kFprop ? Signature{"product", {x, w}, {y}}
                                : Signature{"weight_gradient", {x, y}, {w}};
  }
};

struct Bias {
  TensorId x, bias, y;
  Signature signature() const { return {"bias", {x, bias}, {y}}; }
};

struct BiasGradient {
  TensorId dy, dbias;
  Signature signature() const { return {"bias_gradient", {dy}, {dbias}}; }
};

// This op computes each channel's mean and population variance. The running variance is updated
// with the unbiased variance.
struct Statistics {
  TensorId x, mean, variance, running_mean, running_variance;
  double decay;
  Signature signature() const {
    return {"statistics",
            {x, running_mean, running_variance},
            {mean, variance, running_mean, running_variance}};
  }
};

// `gamma` may be absent. A layer scale is the case that has `gamma` alone.
struct Normalize {
  TensorId x, mean, variance, gamma, beta, y;
  double epsilon;
  Signature signature() const {
    return {mean == kNoTensor ? "scale" : "normalize", {x, mean, variance, gamma, beta}, {y}};
  }
};

// The gradient includes the paths through the mean and variance. `gamma`, `dgamma` and `dx` may be
// absent. A layer scale has no `mean`, `variance` or `dbeta`.
struct NormalizeGradient {
  TensorId dy, x, mean, variance, gamma, dx, dgamma, dbeta;
  double epsilon;

  bool is_layer_scale() const { return mean == kNoTensor; }
  Signature signature() const {
    return {is_layer_scale() ? "scale_gradient" : "normalize_gradient",
            {dy, x, mean, variance, gamma},
            {dx, dgamma, dbeta}};
  }
};

struct LayerNorm {
  TensorId x, gamma, beta, y;
  double epsilon;
  Signature signature() const { return {"layer_norm", {x, gamma, beta}, {y}}; }
};

// `dx` may be absent.
struct LayerNormGradient {
  TensorId dy, x, gamma, dx, dgamma, dbeta;
  double epsilon;
  Signature signature() const {
    return {"layer_norm_gradient", {dy, x, gamma}, {dx, dgamma, dbeta}};
  }
};

// `gamma` and `beta` may be absent.
struct GroupNorm {
  TensorId x, gamma, beta, y;
  int groups;
  double epsilon;
  Signature signature() const { return {"group_norm", {x, gamma, beta}, {y}}; }
};

// `dx` may be absent, or else `dgamma` and `dbeta`. A back end may keep the moments that `forward`
// found.
struct GroupNormGradient {
  GroupNorm forward;
  TensorId dy, dx, dgamma, dbeta;
  Signature signature() const {
    return {"group_norm_gradient", {dy, forward.x, forward.gamma}, {dx, dgamma, dbeta}};
  }
};

// `slope` has one value, or one for each channel.
struct Prelu {
  TensorId x, slope, y;
  Signature signature() const { return {"prelu", {x, slope}, {y}}; }
};

// `dx` may be absent.
struct PreluGradient {
  TensorId dy, x, slope, dx, dslope;
  Signature signature() const { return {"prelu_gradient", {dy, x, slope}, {dx, dslope}}; }
};

struct Activate {
  layer::Activate rule;
  TensorId x, y;
  Signature signature() const { return {type_name(rule), {x}, {y}}; }
};

struct ActivateGradient {
  layer::Activate rule;
  TensorId dy, x, y, dx;

  bool needs_input() const { return kernels::slope_needs_input(rule.function); }
  // The tensor that the slope is computed from. The other of `x` and `y` is not read.
  TensorId source() const { return needs_input() ? x : y; }
  Signature signature() const { return {type_name(rule) + "_gradient", {dy, source()}, {dx}}; }
};

// The tensors have one shape.
struct Multiply {
  TensorId a, b, y;
  Signature signature() const { return {"multiply", {a, b}, {y}}; }
};

// y = x * gate * factor, where the gate has one value for each image and channel. With dy in place
// of x, this is also the gradient of x.
struct Gate {
  TensorId x, gate, y;
  double factor;
  Signature signature() const { return {"gate", {x, gate}, {y}}; }
};

struct GateGradient {
  TensorId dy, x, dgate;
  Signature signature() const { return {"gate_gradient", {dy, x}, {dgate}}; }
};

// Channel c of y is channel c % groups * (channels / groups) + c / groups of x.
struct Shuffle {
  TensorId x, y;
  int groups;
  Signature signature() const { return {"shuffle", {x}, {y}}; }
};

// Pixel (h, w) of x lands on pixel (h + top, w + left) of y, if there is one. The rest of y is
// zero.
struct Pad {
  TensorId x, y;
  int top, left;
  Signature signature() const { return {"pad", {x}, {y}}; }
};

// Each channel of y is that of x, with its rows and its columns taken through the map.
struct Resample {
  TensorId x, y;
  std::shared_ptr<const ImageMap> map;
  Signature signature() const { return {"resample", {x}, {y}}; }
};

// If y has more pixels than x, this is layer::DepthToSpace, and otherwise its inverse.
struct MoveBlocks {
  TensorId x, y;
  BlockOrder order;
  Signature signature() const { return {"move_blocks", {x}, {y}}; }
};

struct Add {
  TensorId a, b, y;
  Signature signature() const { return {"add", {a, b}, {y}}; }
};

struct PoolWindow {
  Pooling pooling;
  Extent kernel, stride;
  Margins padding;
};

struct Pool {
  PoolWindow window;
  TensorId x, y;
  Signature signature() const { return {"pool", {x}, {y}}; }
};

// A maximum's gradient goes to its first position in row order. `y` identifies the forward op,
// whose argmax buffer a back end may use instead of `x`.
struct PoolGradient {
  PoolWindow window;
  TensorId dy, x, y, dx;
  Signature signature() const {
    return {"pool_gradient", {dy, window.pooling == Pooling::kMax ? x : kNoTensor}, {dx}};
  }
};

// Channel c of a part lands on channel c + offset of `y`, if there is one. The rest of `y` is zero.
// This is concatenation, channel padding and, with negative offsets, the gradients of both.
struct Gather {
  struct Part {
    TensorId x;
    int64_t offset;
  };
  std::vector<Part> parts;
  TensorId y;
  Signature signature() const {
    Signature gather{"gather", {}, {y}};
    for (const Part& part : parts) {
      gather.inputs.push_back(part.x);
    }
    return gather;
  }
};

// The mask is drawn from `key` and the step number, and is the same on every back end.
struct Dropout {
  TensorId x, mask, y;
  double rate;
  uint64_t key;
  uint64_t first_element = 0;  // where this replica's part starts in the global batch's mask
  Signature signature() const { return {"dropout", {x}, {mask, y}}; }
};

struct DropoutGradient {
  TensorId dy, mask, dx;
  double rate;
  Signature signature() const { return {"dropout_gradient", {dy, mask}, {dx}}; }
};

// This op draws the gate of a drop path: for each image, ones or zeros in all channels.
struct DrawPaths {
  TensorId mask;
  double rate;
  uint64_t key;
  uint64_t first_image;  // where this replica's part starts in the global batch
  Signature signature() const { return {"draw_paths", {}, {mask}}; }
};

struct Lrn {
  layer::Lrn rule;
  TensorId x, y;
  Signature signature() const { return {"lrn", {x}, {y}}; }
};

struct LrnGradient {
  layer::Lrn rule;
  TensorId dy, x, dx;
  Signature signature() const { return {"lrn_gradient", {dy, x}, {dx}}; }
};

// Mean softmax cross-entropy, added to the `earlier` loss of other outputs. `accuracy` holds top-1
// and top-5. `accuracy`, `dlogits` and `earlier` may be absent.
struct Loss {
  TensorId logits, labels, loss, accuracy, dlogits;
  TensorId earlier = kNoTensor;
  Signature signature() const {
    return {"loss", {logits, labels, earlier}, {loss, accuracy, dlogits}};
  }
};

// This op loads the step's images and labels from Training::images. Each epoch's order is drawn
// from `key` and is the same on every back end. A batch may span two epochs.
struct LoadBatch {
  TensorId input, labels;
  uint64_t key;
  Signature signature() const { return {"load_batch", {}, {input, labels}}; }
};

// The mean of (y - target)^2 over all values, added to the `earlier` loss of other outputs. `dy`
// and `earlier` may be absent.
struct SquaredError {
  TensorId y, target, loss, dy;
  TensorId earlier = kNoTensor;
  Signature signature() const { return {"squared_error", {y, target, earlier}, {loss, dy}}; }
};

// Tied weights are used twice, so their gradient is the sum of two partial gradients.
struct TiedGradient {
  TensorId a, b, dw;
  Signature signature() const { return {"tied_gradient", {a, b}, {dw}}; }
};

// The optimiser decides which moments are present.
struct Update {
  TensorId parameter, gradient, first_moment, second_moment;
  bool decays;
  Signature signature() const {
    return {"update",
            {parameter, gradient, first_moment, second_moment},
            {parameter, first_moment, second_moment}};
  }
};

}  // namespace op

// These ops can run by themselves. All other lists of ops are derived from this one and `OpKind`.
using SingleOp = std::variant<op::Pool, op::Gather, op::Dropout, op::DropoutGradient, op::DrawPaths,
                              op::Lrn, op::LrnGradient, op::Loss, op::LoadBatch, op::SquaredError,
                              op::TiedGradient, op::LayerNorm, op::LayerNormGradient, op::Multiply,
                              op::GateGradient, op::Shuffle, op::Pad, op::Resample, op::MoveBlocks,
                              op::GroupNorm, op::GroupNormGradient, op::Prelu, op::PreluGradient>;

template <class... More, class... Ops>
std::variant<More..., Ops...> extended(const std::variant<Ops...>&);

// The other ops run only as parts of the chains in fusion.h.
using OpKind =
    decltype(extended<op::Convolution, op::Bias, op::BiasGradient, op::Statistics, op::Normalize,
                      op::NormalizeGradient, op::Activate, op::ActivateGradient, op::Add, op::Gate,
                      op::PoolGradient, op::Update>(SingleOp()));

enum class Phase { kForward, kBackward, kUpdate };

struct Op {
  OpKind kind;
  Phase phase;
  int layer;  // a position in Plan::layers
};

// These lists leave absent tensors out.
std::vector<TensorId> inputs(const OpKind& kind);
std::vector<TensorId> outputs(const OpKind& kind);

std::string op_name(const OpKind& kind);

}  // namespace cnnbench
