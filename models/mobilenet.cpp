#include <array>

#include "models/families.h"
#include "models/net.h"

namespace cnnbench::zoo {
namespace {

constexpr layer::Activate kRelu6{Activation::kRelu6};

struct Stage {
  int expansion;
  int filters;
  int blocks;
  int stride;
};

constexpr std::array<Stage, 7> kStages{{{1, 16, 1, 1},
                                        {6, 24, 2, 2},
                                        {6, 32, 3, 2},
                                        {6, 64, 4, 2},
                                        {6, 96, 3, 1},
                                        {6, 160, 3, 2},
                                        {6, 320, 1, 1}}};

void inverted_residual(Net& net, const Stage& stage, int stride) {
  const LayerId input = net.top();
  const bool keeps_shape = stride == 1 && net.channels() == stage.filters;
  const int inner = stage.expansion * net.channels();
  if (stage.expansion > 1) {
    net.conv(inner, square(1));
    net.add(kRelu6);
  }
  net.conv(inner, square(3, stride), inner);
  net.add(kRelu6);
  net.conv(stage.filters, square(1));
  if (keeps_shape) {
    net.add(layer::Add{}, {net.top(), input});
  }
}

// MobileNetV2 at width 1.0.
Graph mobilenet() {
  Net net({224, 224, 3});
  net.set_norm(layer::BatchNorm{.epsilon = 0.001, .decay = 0.997, .scale = true});
  net.conv(32, square(3, 2));
  net.add(kRelu6);
  for (const Stage& stage : kStages) {
    for (int i = 0; i < stage.blocks; ++i) {
      inverted_residual(net, stage, i == 0 ? stage.stride : 1);
    }
  }
  net.conv(1280, square(1));
  net.add(kRelu6);
  net.add(layer::GlobalAvgPool{});
  net.add(layer::Dropout{0.2});
  // tf_cnn_benchmarks puts its usual classifier on top of the network's own.
  net.add(layer::Conv{.filters = kImageNetClasses, .window = square(1)});
  return net.classify(kImageNetClasses);
}

}  // namespace

void add_mobilenet(std::vector<Entry>& zoo) {
  zoo.push_back({"mobilenet", "imagenet", 32, {}, mobilenet});
}

}  // namespace cnnbench::zoo
