#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/model.h"

namespace cnnbench::zoo {

// tf_cnn_benchmarks keeps class 0 for the background, so it has one class more than the data.
constexpr int kImageNetClasses = 1001;
constexpr int kCifarClasses = 11;

constexpr layer::BatchNorm kResNetNorm{.epsilon = 1e-5, .decay = 0.9, .scale = true};
constexpr layer::BatchNorm kUnscaledNorm{.epsilon = 0.001, .decay = 0.999, .scale = false};

constexpr Window square(int kernel, int stride = 1, Padding padding = kSame) {
  return {{kernel, kernel}, {stride, stride}, padding};
}

// Pads by half the kernel on every side, whatever the stride.
constexpr Window centred(int kernel, int stride) {
  const int half = kernel / 2;
  return square(kernel, stride, stride == 1 ? kSame : Margins{half, half, half, half});
}

// A ResNet of version 1 normalises after each convolution, and one of version 2 before.
enum class Version { kV1, kV2 };

constexpr const char* suffix(Version version) {
  return version == Version::kV2 ? "_v2" : "";
}

// Builds a graph top down. Each call adds to `top` and returns the new top. Layers are numbered by
// type: conv1, bn1, relu1, conv2.
class Net {
 public:
  explicit Net(Shape input) : graph_(input) {}

  LayerId top() const { return top_; }
  int channels() const { return static_cast<int>(graph_[top_].output.channels); }
  Shape shape() const { return graph_[top_].output; }
  Net& from(LayerId layer);

  // Once a batch norm is set, it follows each convolution, and convolutions have no bias.
  void set_norm(const std::optional<layer::BatchNorm>& norm) { norm_ = norm; }

  // Sets the standard deviation of the initial weights of hidden layers that have no batch norm.
  void set_weight_deviation(double deviation) { weight_deviation_ = deviation; }

  LayerId add(const LayerKind& kind, const std::vector<LayerId>& inputs = {});
  LayerId bare_conv(int filters, const Window& window);
  LayerId conv(int filters, const Window& window, int groups = 1);
  LayerId conv_relu(int filters, const Window& window);
  LayerId dense_relu(int units);
  LayerId norm_relu(const layer::BatchNorm& norm);
  LayerId relu() { return add(layer::Activate{Activation::kRelu}); }
  LayerId max_pool(const Window& window) { return add(layer::Pool{Pooling::kMax, window}); }
  LayerId avg_pool(const Window& window) { return add(layer::Pool{Pooling::kAverage, window}); }

  // Adds a residual block's last convolution and its sum. Build the shortcut before the block, so
  // that the last batch norm, the sum and the ReLU are adjacent and run as one kernel.
  void close_block(int filters, const Window& window, LayerId shortcut, Version version);

  // Ends the network with a dense layer that has one unit per class.
  Graph classify(int classes);
  // Like `classify`, but first adds hidden dense layers, each with a dropout rate of 0.5.
  Graph classify_with_dropout(const std::vector<int>& hidden_units, int classes);
  // Ends the network with these layers as its outputs.
  Graph end_with(const std::vector<LayerId>& layers);

 private:
  Graph graph_;
  LayerId top_ = kInputLayer;
  std::optional<layer::BatchNorm> norm_;
  double weight_deviation_ = 0;
  std::map<std::string, int> counts_;
};

}  // namespace cnnbench::zoo
