#include "plan/autoencoder.h"

namespace cnnbench {
namespace {

constexpr double kMaskedShare = 0.25;

// The decoder multiplies by the transposed weights, so its fprop is the encoder's dgrad, and its
// dgrad is the encoder's fprop.
class AutoencoderLowering {
 public:
  AutoencoderLowering(PlanBuilder& builder, const Autoencoder& autoencoder)
      : builder_(builder),
        a_(autoencoder),
        visible_(builder.dims(a_.x)),
        hidden_{.n = visible_.n, .c = builder.dims(a_.weight).n} {}

  void run(int loss_layer) {
    builder_.enter(a_.layer, Phase::kForward);
    encode();
    const TensorId reconstruction = decode();
    builder_.enter(loss_layer, Phase::kForward);
    const TensorId gradient = builder_.gradient_of(reconstruction);
    builder_.emit(op::SquaredError{reconstruction, a_.x, builder_.plan().loss, gradient});
    builder_.enter(a_.layer, Phase::kBackward);
    go_back(gradient);
  }

 private:
  TensorId activation(const char* suffix, const Dims& dims) {
    return builder_.tensor(suffix, Role::kActivation, dims);
  }

  void multiply(Pass pass, TensorId visible, TensorId weight, TensorId hidden) {
    builder_.emit(op::Convolution{pass, visible, weight, hidden, {}, {}, 1});
  }

  void encode() {
    const TensorId mask = builder_.tensor("mask", Role::kMask, visible_);
    noisy_ = activation("noisy", visible_);
    builder_.emit(op::Dropout{a_.x, mask, noisy_, kMaskedShare, a_.noise_key});
    const TensorId product = activation("product", hidden_);
    multiply(Pass::kFprop, noisy_, a_.weight, product);
    biased_ = activation("", hidden_);
    builder_.emit(op::Bias{product, a_.bias, biased_});
    code_ = activation("code", hidden_);
    builder_.emit(op::Activate{a_.function, biased_, code_});
  }

  TensorId decode() {
    const TensorId product = activation("decoded", visible_);
    multiply(Pass::kDgrad, product, a_.weight, code_);
    visible_bias_ = builder_.tensor("visible_bias", Role::kParameter, {.c = visible_.c});
    const TensorId reconstruction = activation("reconstruction", visible_);
    builder_.emit(op::Bias{product, visible_bias_, reconstruction});
    return reconstruction;
  }

  // This partial gradient has the layout of the weights, but its lifetime ends before the update.
  TensorId weight_gradient(const char* suffix, TensorId visible, TensorId hidden) {
    const TensorId part = builder_.tensor(suffix, Role::kGradient, builder_.dims(a_.weight));
    builder_.plan().tensors[part].parameter = a_.weight;
    multiply(Pass::kWgrad, visible, part, hidden);
    return part;
  }

  void go_back(TensorId dreconstruction) {
    builder_.emit(
        op::BiasGradient{dreconstruction, builder_.parameter_gradient(visible_bias_, true)});
    const TensorId of_decoder = weight_gradient("decoder_gradient", dreconstruction, code_);
    const TensorId dcode = builder_.gradient_of(code_);
    multiply(Pass::kFprop, dreconstruction, a_.weight, dcode);
    const TensorId dbiased = builder_.gradient_of(biased_);
    builder_.emit(op::ActivateGradient{a_.function, dcode, biased_, code_, dbiased});
    builder_.emit(op::BiasGradient{dbiased, builder_.parameter_gradient(a_.bias, true)});
    const TensorId of_encoder = weight_gradient("encoder_gradient", noisy_, dbiased);
    builder_.emit(
        op::TiedGradient{of_decoder, of_encoder, builder_.parameter_gradient(a_.weight, true)});
  }

  PlanBuilder& builder_;
  const Autoencoder& a_;
  Dims visible_;
  Dims hidden_;
  TensorId noisy_ = kNoTensor;
  TensorId biased_ = kNoTensor;
  TensorId code_ = kNoTensor;
  TensorId visible_bias_ = kNoTensor;
};

}  // namespace

std::vector<LayerId> pretrainable_layers(const Graph& graph) {
  std::vector<LayerId> layers;
  for (LayerId id = 1; id < graph.last(); id += 2) {
    const auto* dense = std::get_if<layer::Dense>(&graph[id].kind);
    if (dense == nullptr || !dense->bias ||
        !std::holds_alternative<layer::Activate>(graph[id + 1].kind)) {
      return {};
    }
    layers.push_back(id);
  }
  const bool ends_in_scores = std::holds_alternative<layer::Dense>(graph[graph.last()].kind) &&
                              graph.is_classifier() && graph.outputs().size() == 1;
  return ends_in_scores ? layers : std::vector<LayerId>{};
}

void lower_autoencoder(PlanBuilder& builder, const Autoencoder& autoencoder, int loss_layer) {
  AutoencoderLowering(builder, autoencoder).run(loss_layer);
}

}  // namespace cnnbench
