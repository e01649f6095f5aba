#include "models/families.h"
#include "models/net.h"

// LeNet, AlexNet and OverFeat.
namespace cnnbench::zoo {
namespace {

// The paper's standard deviation of initial weights. With larger weights, both AlexNets can diverge
// within ten steps.
constexpr double kAlexNetDeviation = 0.01;

Graph lenet() {
  Net net({28, 28, 3});
  for (const int filters : {32, 64}) {
    net.conv_relu(filters, square(5));
    net.max_pool(square(2, 2, kValid));
  }
  net.dense_relu(512);
  return net.classify(kImageNetClasses);
}

Graph alexnet() {
  constexpr Window kPool = square(3, 2, kValid);
  Net net({227, 227, 3});
  net.set_weight_deviation(kAlexNetDeviation);
  net.conv_relu(64, square(11, 4, kValid));
  net.max_pool(kPool);
  net.conv_relu(192, square(5));
  net.max_pool(kPool);
  for (const int filters : {384, 384, 256}) {
    net.conv_relu(filters, square(3));
  }
  net.max_pool(kPool);
  return net.classify_with_dropout({4096, 4096}, kImageNetClasses);
}

Graph cifar_alexnet() {
  constexpr layer::Lrn kLrn{.radius = 4, .bias = 1, .alpha = 0.001 / 9, .beta = 0.75};
  Net net({32, 32, 3});
  net.set_weight_deviation(kAlexNetDeviation);
  net.conv_relu(64, square(5));
  net.max_pool(square(3, 2));
  net.add(kLrn);
  net.conv_relu(64, square(5));
  net.add(kLrn);
  net.max_pool(square(3, 2));
  net.dense_relu(384);
  net.dense_relu(192);
  return net.classify(kCifarClasses);
}

Graph overfeat() {
  constexpr Window kPool = square(2, 2, kValid);
  Net net({231, 231, 3});
  net.conv_relu(96, square(11, 4, kValid));
  net.max_pool(kPool);
  net.conv_relu(256, square(5, 1, kValid));
  net.max_pool(kPool);
  for (const int filters : {512, 1024, 1024}) {
    net.conv_relu(filters, square(3));
  }
  net.max_pool(kPool);
  return net.classify_with_dropout({3072, 4096}, kImageNetClasses);
}

}  // namespace

void add_early_nets(std::vector<Entry>& zoo) {
  const Schedule staircase{.rates = {0.1}, .decay_epochs = 100, .decay_factor = 0.1};
  zoo.push_back({"lenet", "imagenet", 32, {}, lenet});
  zoo.push_back({"alexnet", "imagenet", 512, {}, alexnet});
  zoo.push_back({"alexnet", "cifar10", 128, staircase, cifar_alexnet});
  zoo.push_back({"overfeat", "imagenet", 32, {}, overfeat});
}

}  // namespace cnnbench::zoo
