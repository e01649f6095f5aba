#include "error/error.h"
#include "onnx/importer.h"

namespace cnnbench::onnx {

const Value& Call::value(size_t i) const {
  if (!has(i)) {
    refuse("it lacks input {}", i + 1);
  }
  return *inputs[i];
}

const Constant& Call::constant(size_t i) const {
  if (!std::holds_alternative<Constant>(value(i))) {
    refuse("its input {} must be a constant", i + 1);
  }
  return std::get<Constant>(value(i));
}

const Activations& Call::reshapable(size_t i) const {
  const auto* x = std::get_if<Activations>(&value(i));
  if (x == nullptr || x->hides_batch) {
    refuse("its input {} must be a batch that depends on the images{}", i + 1,
           x == nullptr ? ". Weights that the network standardises, as in NFNet, are not supported"
                        : "");
  }
  return *x;
}

const Activations& Call::activations(size_t i) const {
  if (reshapable(i).are_probabilities) {
    refuse("it reads a softmax, which only reshapes may follow");
  }
  return reshapable(i);
}

Activations Call::images(size_t i) const {
  Activations x = with_real_pixels(draft, activations(i));
  if (!x.view.has_layout("CHW") && !x.view.has_layout("CW")) {
    refuse("its input must have the axes batch, channels, height and width");
  }
  return x;
}

Sizes Call::sizes(size_t i) const {
  return std::visit(Match{[&](const Activations&) { return reshapable(i).view.sizes(batch); },
                          [](const auto& other) { return other.sizes; }},
                    value(i));
}

Sizes Call::list(size_t i, std::string_view attribute, const Sizes& fallback) const {
  return has(i) ? constant(i).integers() : node.integers(attribute, fallback);
}

Activations Call::add(Draft::Entry entry, const View& view) const {
  const LayerId layer = draft.add(std::move(entry));
  return {layer, view, layer};
}

Activations Call::add(Draft::Entry entry) const {
  const LayerId layer = draft.add(std::move(entry));
  return {layer, View(draft[layer].output, sizes(0).size() == 3 ? "CW" : "CHW"), layer};
}

Constant per_channel(const Call& call, const Constant& vector, int64_t channels) {
  if (vector.count() != channels && vector.count() != 1) {
    refuse("it has {} values for {} channels", vector.count(), channels);
  }
  return strided(vector, {channels}, {vector.count() > 1 ? 1 : 0}, 0, call.budget);
}

double setting_of(const Node& node, const char* name, double fallback, double low, double high) {
  const double value = as_written(node.number(name, fallback));
  if (!(value >= low && value <= high)) {
    refuse("its {} must be from {:g} to {:g}, not {:g}", name, low, high, value);
  }
  return value;
}

int within(int64_t number, int low, int high, const char* what) {
  if (number < low || number > high) {
    refuse("its {} must be from {} to {}, not {}", what, low, high, number);
  }
  return static_cast<int>(number);
}

double as_written(double number) {
  return std::strtod(fmt::format("{:.7g}", number).c_str(), nullptr);
}

}  // namespace cnnbench::onnx
