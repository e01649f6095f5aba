#include "models/families.h"
#include "models/net.h"

namespace cnnbench::zoo {
namespace {

// This shortcut has no weights: it takes every second pixel and pads the channels with zeros.
LayerId padded_shortcut(Net& net, int width, int stride) {
  const int missing = width - net.channels();
  if (missing == 0) {
    return net.top();
  }
  net.avg_pool(square(1, stride, kValid));
  return net.add(layer::PadChannels{missing / 2, missing / 2});
}

void cifar_block(Net& net, int width, int stride, Version version) {
  const LayerId input = net.top();
  const LayerId shortcut = padded_shortcut(net, width, stride);
  net.from(input);
  if (version == Version::kV2) {
    net.norm_relu(kUnscaledNorm);
  }
  net.conv_relu(width, square(3, stride));
  net.close_block(width, square(3), shortcut, version);
}

Graph cifar_resnet(int depth, Version version) {
  Net net({32, 32, 3});
  net.set_norm(kResNetNorm);
  // tf_cnn_benchmarks has the stem's ReLU in version 2 alone, the reverse of the papers.
  net.conv(16, square(3));
  if (version == Version::kV2) {
    net.relu();
  }
  for (int stage = 0; stage < 3; ++stage) {
    for (int i = 0; i < (depth - 2) / 6; ++i) {
      cifar_block(net, 16 << stage, stage > 0 && i == 0 ? 2 : 1, version);
    }
  }
  if (version == Version::kV2) {
    net.norm_relu(kUnscaledNorm);
  }
  net.add(layer::GlobalAvgPool{});
  return net.classify(kCifarClasses);
}

}  // namespace

void add_cifar_resnets(std::vector<Entry>& zoo) {
  const Schedule schedule{.rates = {0.1, 0.01, 0.001, 0.0002}, .boundary_epochs = {82, 123, 300}};
  for (const int depth : {20, 32, 44, 56, 110}) {
    for (const Version version : {Version::kV1, Version::kV2}) {
      zoo.push_back({"resnet" + std::to_string(depth) + suffix(version), "cifar10", 128, schedule,
                     [=] { return cifar_resnet(depth, version); }});
    }
  }
}

}  // namespace cnnbench::zoo
