#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "error/error.h"
#include "graph/exact_activations.h"
#include "onnx/importer.h"

// Exporters spell one activation in many ways: GELU is one node, or five with Erf, or eight with
// Tanh. So activations are recognised by their values and not by their nodes. Each elementwise
// function of one layer is evaluated at fixed probes, and compared there with every row of
// kernels/activations.h.
namespace cnnbench::onnx {
namespace {

using Curve = std::vector<double>;
using Combine = double (*)(double, double);

const Curve& probes() {
  static const Curve kProbes = [] {
    Curve all = {-1, 0.25};  // match_activation reads `alpha` off these two
    for (int i = -64; i <= 64; ++i) {
      all.push_back(i / 8.0);
    }
    for (const double size : {1e-3, 0.03, 12.0, 30.0, 1e3, 1e6, 1e30}) {
      all.insert(all.end(), {size, -size});
    }
    return all;
  }();
  return kProbes;
}

const Curve& curve_of(const Activations& x) {
  return x.curve ? *x.curve : probes();
}

// The file's constants are rounded to fp32, and perhaps to fewer digits by whoever typed them.
bool has_curve(const layer::Activate& activate, const Curve& curve) {
  return std::ranges::equal(probes(), curve, [&](double x, double y) {
    return std::isfinite(y) &&
           std::abs(exact_value(activate, x) - y) <= 2e-6 * std::max(std::abs(y), 0.1);
  });
}

std::optional<layer::Activate> match_activation(const Curve& curve) {
  for (const layer::Activate& activate : all_activations()) {
    if (has_curve(activate, curve)) {
      return activate;
    }
    for (const double alpha : {as_written(-curve[0]), as_written(4 * curve[1] - 2)}) {
      if (activate.alpha != 0 && alpha >= 1e-6 && alpha <= 1 &&
          has_curve({activate.function, alpha}, curve)) {
        return layer::Activate{activate.function, alpha};
      }
    }
  }
  return std::nullopt;
}

// `result` computes `curve` of x's base node by node. This replaces it if one layer does the same.
Activations simplified(const Call& call, const Activations& x, Activations result, Curve curve) {
  if (const std::optional<layer::Activate> activate = match_activation(curve)) {
    result = call.add({*activate, {x.base}}, result.view);
  } else if (has_curve({Activation::kIdentity}, curve)) {
    result.layer = x.base;
  }
  result.base = x.base;
  result.curve = std::make_shared<const Curve>(std::move(curve));
  return result;
}

Curve mapped(Curve curve, const std::function<double(double)>& function) {
  std::ranges::transform(curve, curve.begin(), function);
  return curve;
}

Activations apply(const Call& call, const Activations& x, const std::function<double(double)>& f) {
  Draft::Entry entry{layer::Activate{}, {x.layer}};
  if (const std::optional<layer::Activate> activate = match_activation(mapped(probes(), f))) {
    entry.kind = *activate;
  } else {
    entry.is_placeholder = true;
  }
  return simplified(call, x, call.add(entry, x.view), mapped(curve_of(x), f));
}

Values unary(const Call& call, const std::function<double(double)>& f) {
  if (const auto* constant = call.get_if<Constant>(0)) {
    return {combined(*constant, make_constant({}, {0}), call.budget,
                     [&](double x, double) { return f(x); })};
  }
  return {apply(call, call.activations(0), f)};
}

template <Activation kFunction>
Values activation(const Call& call) {
  return unary(call, [](double x) { return exact_value({kFunction}, x); });
}

Values gelu(const Call& call) {
  return call.node.text("approximate", "none") == "tanh" ? activation<Activation::kGeluTanh>(call)
                                                         : activation<Activation::kGelu>(call);
}

Values swish(const Call& call) {
  return unary(call, [alpha = call.node.number("alpha", 1)](double x) {
    return x / (1 + std::exp(-alpha * x));
  });
}

Values leaky_relu(const Call& call) {
  return unary(
      call, [alpha = call.node.number("alpha", 0.01)](double x) { return x < 0 ? alpha * x : x; });
}

Values hard_sigmoid(const Call& call) {
  return unary(call, [&node = call.node](double x) {
    return std::clamp(node.number("alpha", 0.2) * x + node.number("beta", 0.5), 0.0, 1.0);
  });
}

Values clip(const Call& call) {
  const double low = call.has(1) ? call.constant(1).scalar() : call.node.number("min", -INFINITY);
  const double high = call.has(2) ? call.constant(2).scalar() : call.node.number("max", INFINITY);
  return unary(call, [=](double x) { return std::min(std::max(x, low), high); });
}

// Returns one value for each channel, or refuses a constant that varies along another axis.
Constant along_channels(const Call& call, const Constant& constant, const View& view) {
  const int64_t channels = view.shape().channels;
  const int missing = static_cast<int>(view.rank()) - constant.rank();
  if (missing < 0 ||
      (constant.count() != 1 && (constant.count() != channels || view.channel_axis() < missing ||
                                 constant.sizes[view.channel_axis() - missing] != channels))) {
    refuse("its constant of shape {} must be one number, or one for each channel", constant.sizes);
  }
  return strided(constant, {channels}, {constant.count() > 1 ? 1 : 0}, 0, call.budget);
}

// A single number, and a constant that comes before all weights, belong to the network's design.
// Any other is taken to be a parameter.
template <class Layer>
Activations add_constant_layer(const Call& call, const Activations& x, const Constant& constant,
                               const char* role) {
  const bool is_single = constant.count() == 1;
  const bool trained = (!is_single || x.view.shape().channels == 1) && call.draft[x.layer].learns;
  const double initial = is_single ? as_written(constant.scalar()) : Layer{}.initial;
  return call.add(
      {Layer{initial, trained}, {x.layer}, {{role, along_channels(call, constant, x.view)}}},
      x.view);
}

Activations scaled(const Call& call, const Activations& x, const Constant& factors) {
  return add_constant_layer<layer::Scale>(call, x, factors, "gamma");
}

// PyTorch writes a group norm's factor and offset as a Mul and an Add after it.
Activations joined_to_group_norm(const Call& call, const Activations& x) {
  const Draft::Entry& bias = call.draft[x.layer];
  const Draft::Entry& scale = call.draft[bias.inputs[0]];
  const auto* factor = std::get_if<layer::Scale>(&scale.kind);
  if (factor == nullptr || !factor->trained || !std::get<layer::Bias>(bias.kind).trained) {
    return x;
  }
  Draft::Entry entry = call.draft[scale.inputs[0]];
  auto* norm = std::get_if<layer::GroupNorm>(&entry.kind);
  if (norm == nullptr || norm->affine) {
    return x;
  }
  norm->affine = true;
  entry.tensors = {{"gamma", scale.tensors.at("gamma")}, {"beta", bias.tensors.at("bias")}};
  return call.add(entry, x.view);
}

// After a Flatten, a constant may have a number for each value of the image.
Activations facing(const Call& call, const Activations& x, const Constant& constant) {
  return constant.count() > 1 ? with_real_features(call.draft, x) : x;
}

Values prelu(const Call& call) {
  const Constant& slope = call.constant(1);
  const Activations x = facing(call, call.activations(0), slope);
  const Constant slopes = along_channels(call, slope, x.view);
  const bool shared = slope.count() == 1;
  return {call.add(
      {layer::Prelu{.shared = shared}, {x.layer}, {{"slope", shared ? slope : slopes}}}, x.view)};
}

Activations with_constant(const Call& call, const Activations& given, const Constant& constant,
                          bool comes_first, Combine combine) {
  const Activations x = facing(call, given, constant);
  const std::string_view type = call.node.type;
  const auto in_order = [&](double own, double other) {
    return comes_first ? combine(other, own) : combine(own, other);
  };
  // For x = 1 in a product, or x = 0 in a sum, the node gives the constant that the layer needs.
  const auto at = [&](double neutral) {
    return combined(make_constant({}, {static_cast<float>(neutral)}), constant, call.budget,
                    in_order);
  };
  const auto function = [&](double own) { return in_order(own, constant.scalar()); };
  Activations result;
  if (type == "Mul" || (type == "Div" && !comes_first)) {
    result = scaled(call, x, type == "Mul" ? constant : at(1));
  } else if (type == "Add" || type == "Sub") {
    const bool negates = type == "Sub" && comes_first;
    result = add_constant_layer<layer::Bias>(call,
                                             negates ? scaled(call, x, make_constant({}, {-1})) : x,
                                             type == "Add" ? constant : at(0), "bias");
    result = joined_to_group_norm(call, result);
  } else {
    along_channels(call, constant, x.view);
    return apply(call, x, function);
  }
  return constant.count() == 1 ? simplified(call, x, result, mapped(curve_of(x), function))
                               : result;
}

// Whether `gate` has one value for each image and channel of x.
bool is_gate_of(const View& gate, const View& x) {
  return gate.shape() == Shape{.channels = x.shape().channels} && gate.rank() == x.rank() &&
         (x.shape().channels == 1 || gate.channel_axis() == x.channel_axis());
}

// A product takes a gate as it is, even if the file has expanded it.
LayerId unexpanded(const Draft& draft, LayerId id) {
  const bool is_expanded = std::holds_alternative<layer::Resize>(draft[id].kind) &&
                           draft[draft[id].inputs[0]].output.size() == draft[id].output.channels;
  return is_expanded ? draft[id].inputs[0] : id;
}

Activations with_activations(const Call& call, Activations a, Activations b, Combine combine) {
  const std::string_view type = call.node.type;
  if (a.view != b.view && (is_gate_of(a.view, b.view) || is_gate_of(b.view, a.view))) {
    const View image = is_gate_of(a.view, b.view) ? b.view : a.view;
    if (type == "Mul") {
      return call.add({layer::Mul{}, {a.layer, b.layer}}, image);
    }
    Activations& gate = a.view == image ? b : a;
    gate = spread_over(call, gate, image);
  }
  if (type == "Mul" && a.view == b.view) {
    Activations& gate = unexpanded(call.draft, a.layer) != a.layer ? a : b;
    gate.layer = unexpanded(call.draft, gate.layer);
  }
  if (a.view != b.view) {
    refuse("its inputs of shapes {} and {} do not have the same axes", a.view.sizes(call.batch),
           b.view.sizes(call.batch));
  }
  const LayerId second = type == "Sub" ? scaled(call, b, make_constant({}, {-1})).layer : b.layer;
  Draft::Entry entry{type == "Mul" ? LayerKind(layer::Mul{}) : layer::Add{}, {a.layer, second}};
  entry.is_placeholder = type != "Mul" && type != "Add" && type != "Sub" && type != "Sum";
  Activations result = call.add(entry, a.view);
  if (a.base != b.base) {
    return result;
  }
  Curve curve = curve_of(a);
  std::ranges::transform(curve, curve_of(b), curve.begin(), combine);
  return simplified(call, a, result, curve);
}

Activations drop_path(const Call& call, const Activations& x, const Noise& noise) {
  const double keep = noise.keep.value_or(0);
  if (noise.sizes.size() != x.view.rank() || noise.sizes[0] != call.batch ||
      count_of(noise.sizes) != call.batch || !(keep >= 1e-3 && keep <= 1) ||
      !(std::abs(keep * noise.factor - 1) < 1e-5)) {
    refuse("its random numbers are not those of a drop path");
  }
  return call.add({layer::DropPath{std::round((1 - keep) * 1e7) / 1e7}, {x.layer}}, x.view);
}

Value with_noise(const Call& call, Noise noise, const Value& other, bool comes_first) {
  const std::string_view type = call.node.type;
  const auto* constant = std::get_if<Constant>(&other);
  if (type == "Mul" && std::holds_alternative<Activations>(other)) {
    return drop_path(call, call.activations(comes_first ? 1 : 0), noise);
  }
  if (constant != nullptr && comes_first && type == "Less" && !noise.keep) {
    noise.keep = constant->scalar();
  } else if (constant != nullptr && noise.keep &&
             (type == "Mul" || (type == "Div" && comes_first))) {
    noise.factor *= type == "Mul" ? constant->scalar() : 1 / constant->scalar();
  } else {
    refuse("its random numbers are not those of a drop path");
  }
  return noise;
}

Values binary(const Call& call, Combine combine) {
  within(std::ssize(call.inputs), 2, 2, "count of inputs");
  for (const size_t i : {0, 1}) {
    if (const auto* noise = call.get_if<Noise>(i)) {
      return {with_noise(call, *noise, call.value(1 - i), i == 0)};
    }
  }
  const auto* first = call.get_if<Constant>(0);
  const auto* second = call.get_if<Constant>(1);
  if (first != nullptr && second != nullptr) {
    return {combined(*first, *second, call.budget, combine)};
  }
  if (first != nullptr || second != nullptr) {
    return {with_constant(call, call.activations(first != nullptr ? 1 : 0),
                          first != nullptr ? *first : *second, first != nullptr, combine)};
  }
  return {with_activations(call, call.activations(0), call.activations(1), combine)};
}

template <class Function>
Values arithmetic(const Call& call) {
  return binary(call, [](double a, double b) -> double { return Function()(a, b); });
}

Values sum(const Call& call) {
  Activations total = call.activations(0);
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    total = with_activations(call, total, call.activations(i),
                             [](double a, double b) { return a + b; });
  }
  return {total};
}

Values where(const Call& call) {
  const auto pick = [&](size_t input, bool when) {
    return combined(call.constant(input), call.constant(0), call.budget,
                    [=](double value, double test) { return (test != 0) == when ? value : 0; });
  };
  return {combined(pick(1, true), pick(2, false), call.budget, std::plus())};
}

Values random_uniform(const Call& call) {
  if (call.node.number("low", 0) != 0 || call.node.number("high", 1) != 1) {
    refuse("its random numbers are not those of a drop path");
  }
  return {Noise{call.has(0) ? call.sizes(0) : call.node.integers("shape")}};
}

}  // namespace

Operators elementwise_operators() {
  using C = const Call&;
  return {{"Relu", activation<Activation::kRelu>},
          {"Sigmoid", activation<Activation::kSigmoid>},
          {"Tanh", activation<Activation::kTanh>},
          {"HardSwish", activation<Activation::kHardSwish>},
          {"Gelu", gelu},
          {"Swish", swish},
          {"LeakyRelu", leaky_relu},
          {"PRelu", prelu},
          {"HardSigmoid", hard_sigmoid},
          {"Clip", clip},
          {"Erf", [](C call) { return unary(call, [](double x) { return std::erf(x); }); }},
          {"Sqrt", [](C call) { return unary(call, [](double x) { return std::sqrt(x); }); }},
          {"Floor", [](C call) { return unary(call, [](double x) { return std::floor(x); }); }},
          {"Ceil", [](C call) { return unary(call, [](double x) { return std::ceil(x); }); }},
          {"Reciprocal", [](C call) { return unary(call, [](double x) { return 1 / x; }); }},
          {"Neg", [](C call) { return unary(call, std::negate()); }},
          {"Add", arithmetic<std::plus<>>},
          {"Sub", arithmetic<std::minus<>>},
          {"Mul", arithmetic<std::multiplies<>>},
          {"Div", arithmetic<std::divides<>>},
          {"Less", arithmetic<std::less<>>},
          {"Equal", arithmetic<std::equal_to<>>},
          {"Pow",
           [](C call) { return binary(call, [](double a, double b) { return std::pow(a, b); }); }},
          {"Min",
           [](C call) { return binary(call, [](double a, double b) { return std::min(a, b); }); }},
          {"Max",
           [](C call) { return binary(call, [](double a, double b) { return std::max(a, b); }); }},
          {"Sum", sum},
          {"Where", where},
          {"RandomUniform", random_uniform},
          {"RandomUniformLike", random_uniform}};
}

}  // namespace cnnbench::onnx
