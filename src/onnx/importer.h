#pragma once

#include <variant>

#include "onnx/draft.h"
#include "onnx/tensor_reader.h"
#include "onnx/view.h"

// The importer walks the nodes once (walk.h), and gives each named tensor a Value. Each operator is
// a function from a Call to values, in one of the *_operators.cpp files.
namespace cnnbench::onnx {

// A tensor that depends on the images.
struct Activations {
  LayerId layer = kInputLayer;
  View view{};
  // If this is an elementwise function of the layer `base`, `curve` has its values at the probes of
  // elementwise_operators.cpp.
  LayerId base = kInputLayer;
  std::shared_ptr<const std::vector<double>> curve{};
  bool hides_batch = false;        // the batch was flattened into the only axis
  bool are_probabilities = false;  // a softmax was taken, and only reshapes may follow
};

// Random numbers on their way to becoming the mask of a drop path.
struct Noise {
  Sizes sizes;
  std::optional<double> keep{};  // the share of ones, once the numbers are ones and zeros
  double factor = 1;
};

using Value = std::variant<Constant, Activations, Noise>;
using Values = std::vector<Value>;

// One node, with its inputs.
struct Call {
  const Node& node;
  std::vector<const Value*> inputs;  // null for an absent one
  Draft& draft;
  Budget& budget;
  TensorReader& reader;
  int64_t batch;  // the size that the file's arithmetic on shapes takes the batch to have
  int64_t opset;

  bool has(size_t i) const { return i < inputs.size() && inputs[i] != nullptr; }
  template <class T>
  const T* get_if(size_t i) const {
    return has(i) ? std::get_if<T>(inputs[i]) : nullptr;
  }

  // These refuse an input that is absent or of another kind.
  const Value& value(size_t i) const;
  const Constant& constant(size_t i) const;
  const Activations& activations(size_t i) const;
  // The same, but it may be the result of a softmax.
  const Activations& reshapable(size_t i) const;
  // Returns the input in ONNX's usual layout: batch, channels, and one or two spatial axes.
  Activations images(size_t i) const;

  Sizes sizes(size_t i) const;
  // Later opsets take from an input what earlier ones took from an attribute.
  Sizes list(size_t i, std::string_view attribute, const Sizes& fallback = {}) const;

  // Adds a layer. Its output has the given view, or else the usual layout of the first input.
  Activations add(Draft::Entry entry, const View& view) const;
  Activations add(Draft::Entry entry) const;
};

using Operator = Values (*)(const Call&);
using Operators = std::map<std::string_view, Operator>;

Operators layer_operators();
Operators norm_operators();
Operators pixel_operators();
Operators elementwise_operators();
Operators shape_operators();

// These add the layer that makes a view's axes real: they flatten an image whose view has one axis,
// or spread channels over pixels. They return any other value as it is.
Activations with_real_features(Draft& draft, const Activations& x);
Activations with_real_pixels(Draft& draft, const Activations& x);

// Pads or crops the rows, the columns or the channels.
Activations padded(const Call& call, const Activations& x, int axis, int64_t before, int64_t after,
                   PadMode mode = PadMode::kZeros);

// Repeats the value of each image and channel over the pixels of `like`.
Activations spread_over(const Call& call, const Activations& gate, const View& like);

// Returns a vector with a value for each channel. One value stands for all.
Constant per_channel(const Call& call, const Constant& vector, int64_t channels);

// Returns an attribute, or refuses one outside the limits.
double setting_of(const Node& node, const char* name, double fallback, double low, double high);

// Refuses a number outside the limits.
int within(int64_t number, int low, int high, const char* what);

// Rounds to the seven digits of fp32, so that a setting of 1e-5 stays 1e-5.
double as_written(double number);

}  // namespace cnnbench::onnx
