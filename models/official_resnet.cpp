#include <array>

#include "models/families.h"
#include "models/net.h"

// The ResNets of TensorFlow's model garden. Bottlenecks stride in the 3x3 convolution.
namespace cnnbench::zoo {
namespace {

constexpr layer::BatchNorm kGardenNorm{.epsilon = 1e-5, .decay = 0.997, .scale = true};

struct Size {
  int depth;
  std::array<int, 4> blocks;

  bool has_bottlenecks() const { return depth >= 50; }
};

constexpr std::array<Size, 6> kSizes{{{18, {2, 2, 2, 2}},
                                      {34, {3, 4, 6, 3}},
                                      {50, {3, 4, 6, 3}},
                                      {101, {3, 4, 23, 3}},
                                      {152, {3, 8, 36, 3}},
                                      {200, {3, 24, 36, 3}}}};

void official_stage(Net& net, const Size& size, int stage, Version version) {
  const int width = 64 << stage;
  const int outputs = size.has_bottlenecks() ? 4 * width : width;
  for (int i = 0; i < size.blocks[stage]; ++i) {
    const int stride = stage > 0 && i == 0 ? 2 : 1;
    LayerId shortcut = net.top();
    const LayerId input = version == Version::kV2 ? net.norm_relu(kGardenNorm) : net.top();
    // A stage's first shortcut is projected even where its shape does not change.
    if (i == 0) {
      shortcut = version == Version::kV2 ? net.bare_conv(outputs, square(1, stride))
                                         : net.conv(outputs, square(1, stride));
    }
    net.from(input);
    if (size.has_bottlenecks()) {
      net.conv_relu(width, square(1));
    }
    net.conv_relu(width, centred(3, stride));
    net.close_block(outputs, square(size.has_bottlenecks() ? 1 : 3), shortcut, version);
  }
}

Graph official_resnet(const Size& size, Version version) {
  Net net({224, 224, 3});
  net.set_norm(kGardenNorm);
  net.bare_conv(64, centred(7, 2));
  if (version == Version::kV1) {
    net.norm_relu(kGardenNorm);
  }
  net.max_pool(square(3, 2));
  for (int stage = 0; stage < 4; ++stage) {
    official_stage(net, size, stage, version);
  }
  if (version == Version::kV2) {
    net.norm_relu(kGardenNorm);
  }
  net.add(layer::GlobalAvgPool{});
  return net.classify(kImageNetClasses);
}

}  // namespace

void add_official_resnets(std::vector<Entry>& zoo) {
  const Schedule schedule{.rates = {0.1, 0.01, 0.001, 0.0001, 0.00001},
                          .boundary_epochs = {30, 60, 80, 90},
                          .reference_batch_size = 256};
  for (const Size& size : kSizes) {
    for (const Version version : {Version::kV1, Version::kV2}) {
      zoo.push_back({"official_resnet" + std::to_string(size.depth) + suffix(version), "imagenet",
                     size.depth == 50 ? 128 : 32, schedule,
                     [=] { return official_resnet(size, version); }});
    }
  }
}

}  // namespace cnnbench::zoo
