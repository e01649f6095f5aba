#include "plan/lower.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "plan/autoencoder.h"
#include "plan/plan_builder.h"
#include "plan/reorder.h"

namespace cnnbench {
namespace {

// A layer's backward rule emits its backward ops, given the gradient of its output.
using Backward = std::function<void(TensorId dy)>;

uint64_t random_key(const Training& training, LayerId layer) {
  return training.seed * (kMaxLayers + 1) + layer;
}

// Each `lower` emits a layer's forward ops and returns its backward rule.
class Lowering {
 public:
  Lowering(const Graph& graph, const Training& training)
      : graph_(graph),
        training_(training),
        builder_(training),
        values_(graph.layers().size()),
        consumers_(graph.layers().size()) {
    for (LayerId id = 0; id <= graph.last(); ++id) {
      builder_.add_layer(graph[id].name, type_name(graph[id].kind));
      for (const LayerId input : graph[id].inputs) {
        consumers_[input].push_back(id);
      }
    }
    for (const GraphOutput& output : graph.outputs()) {
      values_[output.layer].is_output = true;
    }
  }

  Plan plan_for(const objective::Predict&) {
    const std::vector<Backward> rules = lower_forward(graph_.last());
    enter_loss();
    const std::vector<GraphOutput> outputs = graph_.outputs();
    TensorId total = kNoTensor;
    for (const GraphOutput& output : outputs) {
      const TensorId sum = &output == &outputs.back()
                               ? builder_.plan().loss
                               : builder_.tensor("up_to." + output.name, Role::kStatistic, {});
      add_loss(output, std::exchange(total, sum), sum);
    }
    lower_backward(rules);
    return builder_.finish();
  }

  // The layers before the one that learns run only forward, and those after it do not run.
  Plan plan_for(const objective::Pretrain& pretrain) {
    const LayerId layer = pretrain.layer;
    lower_forward(layer - 1);
    builder_.enter(id_ = layer, Phase::kForward);
    const Dims w_dims{.n = channel_dims().c, .c = input_shape().size()};
    const double deviation = std::get<layer::Dense>(graph_[id_].kind).weight_deviation;
    const Autoencoder parts{
        id_,
        input().tensor,
        builder_.tensor("weight", Role::kParameter, w_dims, initial_weights(deviation)),
        builder_.tensor("bias", Role::kParameter, channel_dims()),
        std::get<layer::Activate>(graph_[id_ + 1].kind),
        random_key(training_, id_)};
    lower_autoencoder(builder_, parts, enter_loss());
    return builder_.finish();
  }

 private:
  struct Value {
    TensorId tensor = kNoTensor;
    bool learns = false;  // whether it depends on a parameter and so needs a gradient
    bool is_output = false;
    std::vector<TensorId> gradients;  // one per consumer, and finally their sum
  };

  Value& input(size_t i = 0) { return values_[graph_[id_].inputs[i]]; }
  const Shape& input_shape() const { return graph_[graph_[id_].inputs[0]].output; }
  size_t input_count() const { return graph_[id_].inputs.size(); }
  Dims channel_dims() const { return {.c = graph_[id_].output.channels}; }

  Dims output_dims() const {
    const Shape& shape = graph_[id_].output;
    return {training_.batch_size, shape.height, shape.width, shape.channels};
  }

  TensorId output() {
    return values_[id_].tensor = builder_.tensor("", Role::kActivation, output_dims());
  }

  TensorId per_channel(const char* suffix, Role role, double initial = 0) {
    return builder_.tensor(suffix, role, channel_dims(), {.constant = initial});
  }

  std::vector<Backward> lower_forward(LayerId last) {
    std::vector<Backward> rules;
    for (id_ = 0; id_ <= last; ++id_) {
      builder_.enter(id_, Phase::kForward);
      const size_t tensors_before = builder_.plan().tensors.size();
      rules.push_back(std::visit([&](const auto& kind) { return lower(kind); }, graph_[id_].kind));
      values_[id_].learns = made_parameters(tensors_before) || any_input_learns();
    }
    return rules;
  }

  void lower_backward(const std::vector<Backward>& rules) {
    for (id_ = graph_.last(); id_ > 0 && !training_.forward_only; --id_) {
      if (values_[id_].learns) {
        builder_.enter(id_, Phase::kBackward);
        rules[id_](values_[id_].gradients[0]);
        sum_input_gradients();
      }
    }
  }

  bool made_parameters(size_t first_tensor) {
    const std::vector<Tensor>& tensors = builder_.plan().tensors;
    return std::any_of(tensors.begin() + static_cast<ptrdiff_t>(first_tensor), tensors.end(),
                       [](const Tensor& tensor) { return tensor.role == Role::kParameter; });
  }

  bool any_input_learns() const {
    return std::ranges::any_of(graph_[id_].inputs, [&](LayerId id) { return values_[id].learns; });
  }

  // A new gradient for one input, or none where that input needs none.
  TensorId input_gradient(size_t i = 0) {
    if (!input(i).learns) {
      return kNoTensor;
    }
    return input(i).gradients.emplace_back(builder_.gradient_of(input(i).tensor));
  }

  // Each Add comes right after the op that produces its input, so that the two can fuse. The last
  // Add usually also comes right before its reader.
  void sum_input_gradients() {
    for (size_t i = 0; i < input_count(); ++i) {
      std::vector<TensorId>& gradients = input(i).gradients;
      for (; input(i).learns && gradients.size() > 1; gradients.erase(gradients.begin() + 1)) {
        const TensorId sum = builder_.gradient_of(input(i).tensor);
        builder_.enter(graph_[id_].inputs[i], Phase::kBackward);
        builder_.emit(op::Add{gradients[0], gradients[1], sum});
        gradients[0] = sum;
      }
    }
  }

  // Adds the loss layer with its labels and results, and returns the layer's index.
  int enter_loss() {
    Plan& plan = builder_.plan();
    const int layer = builder_.add_layer("loss", "loss");
    builder_.enter(layer, Phase::kForward);
    plan.classes = std::max<int64_t>(graph_.classes(), 1);
    plan.labels = builder_.tensor("labels", Role::kLabels, {.n = training_.batch_size});
    plan.loss = builder_.tensor("", Role::kResult, {});
    plan.metrics = builder_.tensor("accuracy", Role::kResult, {.c = 2});
    return layer;
  }

  // Emits sum = earlier + the output's loss.
  void add_loss(const GraphOutput& output, TensorId earlier, TensorId sum) {
    Plan& plan = builder_.plan();
    Value& value = values_[output.layer];
    const TensorId y = value.tensor;
    const TensorId dy = value.gradients.emplace_back(
        training_.forward_only || !value.learns ? kNoTensor : builder_.gradient_of(y));
    if (graph_.is_classifier()) {
      const bool is_first = earlier == kNoTensor;
      plan.outputs.push_back({is_first ? "logits" : "output." + output.name, y});
      builder_.emit(
          op::Loss{y, plan.labels, sum, is_first ? plan.metrics : kNoTensor, dy, earlier});
      return;
    }
    const TensorId target =
        builder_.add({"target." + output.name, Role::kTarget, builder_.dims(y), {.deviation = 1}});
    plan.outputs.push_back({"output." + output.name, y, target});
    builder_.emit(op::SquaredError{y, target, sum, dy, earlier});
  }

  // An image that only dense layers read is flat, so that no back end pads its three channels.
  Backward lower(const layer::Input&) {
    const bool flat = std::ranges::all_of(consumers_[id_], [&](LayerId id) {
      return std::holds_alternative<layer::Dense>(graph_[id].kind);
    });
    const Dims dims =
        flat ? Dims{.n = training_.batch_size, .c = graph_[id_].output.size()} : output_dims();
    values_[id_].tensor = builder_.tensor("", Role::kInput, dims, {.deviation = 1});
    builder_.plan().input = values_[id_].tensor;
    return {};
  }

  // The gain is the variance times the fan-in. With He initialisation's gain of 2 before a ReLU,
  // max pools and dropout amplify the signal until VGG and OverFeat diverge at their default
  // learning rates. A gain of 1.5 still keeps the gradients of a deep stack of convolutions within
  // the range of fp16. A third, for dense layers, is PyTorch's default.
  Initial initial_weights(double deviation) const {
    if (deviation > 0) {
      return {.deviation = deviation};
    }
    const bool dense = std::holds_alternative<layer::Dense>(graph_[id_].kind);
    const bool rectified = std::ranges::any_of(consumers_[id_], [&](LayerId id) {
      const auto* activate = std::get_if<layer::Activate>(&graph_[id].kind);
      return activate != nullptr && kernels::is_rectifier(activate->function);
    });
    const double gain = dense ? 1.0 / 3 : (rectified ? 1.5 : 1);
    const Layer& layer = graph_[id_];
    const double fan_in = mac_count(layer.kind, input_shape(), layer.output) / layer.output.size();
    return {.deviation = std::sqrt(gain / fan_in)};
  }

  // `forward` is an fprop, or the dgrad of a transposed convolution. Its tensors are set here.
  Backward lower_convolution(const Dims& w_dims, op::Convolution forward, const auto& layer) {
    const bool is_transposed = forward.pass == Pass::kDgrad;
    const auto emit_pass = [=, this](Pass pass, TensorId from, TensorId w, TensorId to) {
      builder_.emit(op::Convolution{pass, is_transposed ? to : from, w, is_transposed ? from : to,
                                    forward.stride, forward.padding, forward.groups,
                                    forward.dilation});
    };
    const TensorId x = input().tensor;
    const TensorId w = builder_.tensor("weight", Role::kParameter, w_dims,
                                       initial_weights(layer.weight_deviation));
    const TensorId product =
        layer.bias ? builder_.tensor("product", Role::kActivation, output_dims()) : output();
    emit_pass(forward.pass, x, w, product);
    TensorId bias = kNoTensor;
    if (layer.bias) {
      bias = builder_.tensor("bias", Role::kParameter, channel_dims());
      builder_.emit(op::Bias{product, bias, output()});
    }
    return [=, this](TensorId dy) {
      if (bias != kNoTensor) {
        builder_.emit(op::BiasGradient{dy, builder_.parameter_gradient(bias, true)});
      }
      emit_pass(Pass::kWgrad, x, builder_.parameter_gradient(w, true), dy);
      if (const TensorId dx = input_gradient(); dx != kNoTensor) {
        emit_pass(is_transposed ? Pass::kFprop : Pass::kDgrad, dx, w, dy);
      }
    };
  }

  Backward lower(const layer::ConvTranspose& conv) {
    const Window& window = conv.window;
    const Dims w_dims{input_shape().channels, window.kernel.height, window.kernel.width,
                      conv.filters / conv.groups};
    const Margins padding = margins(window, graph_[id_].output);
    return lower_convolution(
        w_dims, {Pass::kDgrad, 0, 0, 0, window.stride, padding, conv.groups, window.dilation},
        conv);
  }

  Backward lower(const layer::Conv& conv) {
    const Window& window = conv.window;
    const Dims w_dims{conv.filters, window.kernel.height, window.kernel.width,
                      input_shape().channels / conv.groups};
    const Margins padding = margins(window, input_shape());
    return lower_convolution(
        w_dims, {Pass::kFprop, 0, 0, 0, window.stride, padding, conv.groups, window.dilation},
        conv);
  }

  Backward lower(const layer::Dense& dense) {
    const Dims x = builder_.dims(input().tensor);
    return lower_convolution({dense.units, x.h, x.w, x.c}, {Pass::kFprop, 0, 0, 0, {}, {}, 1},
                             dense);
  }

  Backward lower(const layer::BatchNorm& norm) {
    const TensorId x = input().tensor;
    const TensorId gamma = norm.scale ? per_channel("gamma", Role::kParameter, 1) : kNoTensor;
    const TensorId beta = per_channel("beta", Role::kParameter);
    TensorId mean = per_channel("running_mean", Role::kState);
    TensorId variance = per_channel("running_variance", Role::kState, 1);
    if (!training_.forward_only) {
      const op::Statistics statistics{x,
                                      per_channel("mean", Role::kStatistic),
                                      per_channel("variance", Role::kStatistic),
                                      mean,
                                      variance,
                                      norm.decay};
      builder_.emit(statistics);
      mean = statistics.mean;
      variance = statistics.variance;
    }
    builder_.emit(op::Normalize{x, mean, variance, gamma, beta, output(), norm.epsilon});
    return [=, this](TensorId dy) {
      builder_.emit(op::NormalizeGradient{dy, x, mean, variance, gamma, input_gradient(),
                                          builder_.parameter_gradient(gamma, false),
                                          builder_.parameter_gradient(beta, false), norm.epsilon});
    };
  }

  Backward lower(const layer::LayerNorm& norm) {
    const TensorId gamma = per_channel("gamma", Role::kParameter, 1);
    const TensorId beta = per_channel("beta", Role::kParameter);
    builder_.emit(op::LayerNorm{input().tensor, gamma, beta, output(), norm.epsilon});
    return [=, this](TensorId dy) {
      builder_.emit(op::LayerNormGradient{dy, input().tensor, gamma, input_gradient(),
                                          builder_.parameter_gradient(gamma, false),
                                          builder_.parameter_gradient(beta, false), norm.epsilon});
    };
  }

  Backward lower(const layer::GroupNorm& norm) {
    const TensorId gamma = norm.affine ? per_channel("gamma", Role::kParameter, 1) : kNoTensor;
    const TensorId beta = norm.affine ? per_channel("beta", Role::kParameter) : kNoTensor;
    const op::GroupNorm forward{input().tensor, gamma, beta, output(), norm.groups, norm.epsilon};
    builder_.emit(forward);
    return [=, this](TensorId dy) {
      builder_.emit(op::GroupNormGradient{forward, dy, input_gradient(),
                                          builder_.parameter_gradient(gamma, false),
                                          builder_.parameter_gradient(beta, false)});
    };
  }

  // Weight decay would pull the slope towards a plain ReLU, so it has none.
  Backward lower(const layer::Prelu& prelu) {
    const TensorId slope = builder_.tensor("slope", Role::kParameter,
                                           prelu.shared ? Dims{} : channel_dims(), {prelu.initial});
    builder_.emit(op::Prelu{input().tensor, slope, output()});
    return [=, this](TensorId dy) {
      builder_.emit(op::PreluGradient{dy, input().tensor, slope, input_gradient(),
                                      builder_.parameter_gradient(slope, false)});
    };
  }

  Backward lower(const layer::Scale& scale) {
    const TensorId x = input().tensor;
    const TensorId gamma =
        per_channel("gamma", scale.trained ? Role::kParameter : Role::kState, scale.initial);
    builder_.emit(op::Normalize{x, kNoTensor, kNoTensor, gamma, kNoTensor, output(), 0});
    return [=, this](TensorId dy) {
      const TensorId dgamma = builder_.parameter_gradient(scale.trained ? gamma : kNoTensor, false);
      builder_.emit(op::NormalizeGradient{dy, x, kNoTensor, kNoTensor, gamma, input_gradient(),
                                          dgamma, kNoTensor, 0});
    };
  }

  Backward lower(const layer::Bias& layer) {
    const TensorId bias =
        per_channel("bias", layer.trained ? Role::kParameter : Role::kState, layer.initial);
    builder_.emit(op::Bias{input().tensor, bias, output()});
    return [=, this](TensorId dy) {
      if (layer.trained) {
        builder_.emit(op::BiasGradient{dy, builder_.parameter_gradient(bias, true)});
      }
      input().gradients.push_back(dy);
    };
  }

  // A ReLU and a max pool give the same result in either order. After a batch norm the pool goes
  // first, so that one kernel can do all three and store only the pooled values. In inference,
  // the convolution before them takes the norm and the ReLU.
  bool runs_after_its_pool(LayerId id) const {
    const auto* activate = std::get_if<layer::Activate>(&graph_[id].kind);
    if (training_.forward_only || activate == nullptr ||
        !kernels::is_rectifier(activate->function) || consumers_[id].size() != 1 ||
        values_[id].is_output) {
      return false;
    }
    const auto* pool = std::get_if<layer::Pool>(&graph_[consumers_[id][0]].kind);
    return pool != nullptr && pool->pooling == Pooling::kMax &&
           std::holds_alternative<layer::BatchNorm>(graph_[graph_[id].inputs[0]].kind);
  }

  Backward lower(const layer::Activate& activate) {
    if (runs_after_its_pool(id_)) {
      values_[id_].tensor = input().tensor;
      return [this](TensorId dy) { input().gradients.push_back(dy); };
    }
    const TensorId y = output();
    builder_.emit(op::Activate{activate, input().tensor, y});
    return [=, this](TensorId dy) {
      builder_.emit(op::ActivateGradient{activate, dy, input().tensor, y, input_gradient()});
    };
  }

  Backward lower(const layer::Pool& pool) {
    const op::PoolWindow window{pool.pooling, pool.window.kernel, pool.window.stride,
                                margins(pool.window, input_shape())};
    const LayerId before = graph_[id_].inputs[0];
    const bool activates = runs_after_its_pool(before);
    const TensorId y =
        activates ? builder_.tensor("maxima", Role::kActivation, output_dims()) : output();
    builder_.emit(op::Pool{window, input().tensor, y});
    const auto backward = [=, this](TensorId dy) {
      builder_.emit(op::PoolGradient{window, dy, input().tensor, y, input_gradient()});
    };
    return activates ? activate_pooled(before, y, backward) : backward;
  }

  // Finishes the current layer, a pool, with the activation layer that was postponed.
  Backward activate_pooled(LayerId layer, TensorId maxima, const Backward& pool_backward) {
    const auto rule = std::get<layer::Activate>(graph_[layer].kind);
    const TensorId y = output();
    builder_.enter(layer, Phase::kForward);
    builder_.emit(op::Activate{rule, maxima, y});
    return [=, this](TensorId dy) {
      const TensorId dmaxima = builder_.gradient_of(maxima);
      builder_.enter(layer, Phase::kBackward);
      builder_.emit(op::ActivateGradient{rule, dy, maxima, y, dmaxima});
      builder_.enter(id_, Phase::kBackward);
      pool_backward(dmaxima);
    };
  }

  Backward lower(const layer::GlobalAvgPool&) {
    const Extent whole{static_cast<int>(input_shape().height),
                       static_cast<int>(input_shape().width)};
    return lower(layer::Pool{Pooling::kAverage, {whole, whole, kValid}});
  }

  Backward lower(const layer::Add&) {
    TensorId sum = input().tensor;
    for (size_t i = 1; i < input_count(); ++i) {
      const TensorId next = output();
      builder_.emit(op::Add{sum, input(i).tensor, next});
      sum = next;
    }
    return [this](TensorId dy) {
      for (size_t i = 0; i < input_count(); ++i) {
        input(i).gradients.push_back(dy);
      }
    };
  }

  Backward lower(const layer::Mul&) {
    if (builder_.dims(input(0).tensor) != builder_.dims(input(1).tensor)) {
      return lower_gate(builder_.dims(input(0).tensor) == output_dims() ? 0 : 1);
    }
    builder_.emit(op::Multiply{input(0).tensor, input(1).tensor, output()});
    return [this](TensorId dy) {
      for (const size_t i : {0, 1}) {
        if (const TensorId dx = input_gradient(i); dx != kNoTensor) {
          builder_.emit(op::Multiply{dy, input(1 - i).tensor, dx});
        }
      }
    };
  }

  // `gated` says which input is the image. The other is the gate.
  Backward lower_gate(size_t gated) {
    const TensorId x = input(gated).tensor;
    const TensorId gate = input(1 - gated).tensor;
    builder_.emit(op::Gate{x, gate, output(), 1});
    return [=, this](TensorId dy) {
      if (const TensorId dgate = input_gradient(1 - gated); dgate != kNoTensor) {
        builder_.emit(op::GateGradient{dy, x, dgate});
      }
      if (const TensorId dx = input_gradient(gated); dx != kNoTensor) {
        builder_.emit(op::Gate{dy, gate, dx, 1});
      }
    };
  }

  Backward lower(const layer::DropPath& drop) {
    if (training_.forward_only) {
      values_[id_].tensor = input().tensor;
      return {};
    }
    const TensorId mask =
        builder_.tensor("mask", Role::kMask, {.n = training_.batch_size, .c = channel_dims().c});
    const uint64_t first = training_.replica * training_.batch_size;
    const double factor = 1 / (1 - drop.rate);
    builder_.emit(op::DrawPaths{mask, drop.rate, random_key(training_, id_), first});
    builder_.emit(op::Gate{input().tensor, mask, output(), factor});
    return [=, this](TensorId dy) { builder_.emit(op::Gate{dy, mask, input_gradient(), factor}); };
  }

  Backward lower(const layer::ChannelShuffle& shuffle) {
    builder_.emit(op::Shuffle{input().tensor, output(), shuffle.groups});
    const auto group_size = static_cast<int>(channel_dims().c / shuffle.groups);
    return [=, this](TensorId dy) { builder_.emit(op::Shuffle{dy, input_gradient(), group_size}); };
  }

  Backward lower_resample(const auto& layer) {
    const auto map =
        std::make_shared<ImageMap>(image_map(layer, input_shape(), graph_[id_].output));
    builder_.emit(op::Resample{input().tensor, output(), map});
    return [=, this](TensorId dy) {
      builder_.emit(op::Resample{dy, input_gradient(),
                                 std::make_shared<ImageMap>(transposed(*map, input_shape()))});
    };
  }

  Backward lower_blocks(BlockOrder order) {
    builder_.emit(op::MoveBlocks{input().tensor, output(), order});
    return [=, this](TensorId dy) { builder_.emit(op::MoveBlocks{dy, input_gradient(), order}); };
  }

  Backward lower(const layer::Resize& resize) { return lower_resample(resize); }
  Backward lower(const layer::DepthToSpace& layer) { return lower_blocks(layer.mode); }
  Backward lower(const layer::SpaceToDepth& layer) { return lower_blocks(layer.mode); }

  Backward lower(const layer::Pad& pad) {
    if (pad.mode != PadMode::kZeros) {
      return lower_resample(pad);
    }
    const Margins margins = pad.margins;
    builder_.emit(op::Pad{input().tensor, output(), margins.top, margins.left});
    return [=, this](TensorId dy) {
      builder_.emit(op::Pad{dy, input_gradient(), -margins.top, -margins.left});
    };
  }

  Backward lower_gather(int64_t first_offset) {
    op::Gather gather{{}, output()};
    for (size_t i = 0; i < input_count(); ++i) {
      gather.parts.push_back({input(i).tensor, first_offset});
      first_offset += builder_.dims(input(i).tensor).c;
    }
    builder_.emit(gather);
    return [=, this](TensorId dy) {
      for (size_t i = 0; i < input_count(); ++i) {
        if (const TensorId dx = input_gradient(i); dx != kNoTensor) {
          builder_.emit(op::Gather{{{dy, -gather.parts[i].offset}}, dx});
        }
      }
    };
  }

  Backward lower(const layer::Concat&) { return lower_gather(0); }
  Backward lower(const layer::PadChannels& pad) { return lower_gather(pad.before); }
  Backward lower(const layer::SliceChannels& slice) { return lower_gather(-slice.first); }

  Backward lower(const layer::Dropout& dropout) {
    if (training_.forward_only) {
      values_[id_].tensor = input().tensor;
      return {};
    }
    const TensorId mask = builder_.tensor("mask", Role::kMask, output_dims());
    const uint64_t key = random_key(training_, id_);
    const uint64_t first = training_.replica * output_dims().size();
    builder_.emit(op::Dropout{input().tensor, mask, output(), dropout.rate, key, first});
    return [=, this](TensorId dy) {
      builder_.emit(op::DropoutGradient{dy, mask, input_gradient(), dropout.rate});
    };
  }

  Backward lower(const layer::Lrn& lrn) {
    builder_.emit(op::Lrn{lrn, input().tensor, output()});
    return [=, this](TensorId dy) {
      builder_.emit(op::LrnGradient{lrn, dy, input().tensor, input_gradient()});
    };
  }

  const Graph& graph_;
  const Training& training_;
  PlanBuilder builder_;
  std::vector<Value> values_;
  std::vector<std::vector<LayerId>> consumers_;
  LayerId id_ = 0;  // the layer being lowered, forward or backward
};

}  // namespace

Plan lower(const Graph& graph, const Training& training) {
  Lowering lowering(graph, training);
  Plan plan =
      std::visit([&](const auto& goal) { return lowering.plan_for(goal); }, training.objective);
  for (Tensor& tensor : plan.tensors) {
    tensor.initial.values = tensor.is_learned() && tensor.parameter == kNoTensor
                                ? graph.values_of(tensor.name)
                                : nullptr;
  }
  reorder_for_fusion(plan);
  if (training.input.is_real() || training.latency) {
    const op::LoadBatch load{plan.input, plan.labels, random_key(training, kInputLayer)};
    plan.ops.insert(plan.ops.begin(), {load, Phase::kForward, kInputLayer});
  }
  return plan;
}

}  // namespace cnnbench
