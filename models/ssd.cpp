#include <array>

#include "models/families.h"
#include "models/net.h"

namespace cnnbench::zoo {
namespace {

constexpr int kCocoClasses = 81;  // with the background
constexpr int kBoxCoordinates = 4;

// These are ResNet-34's first three stages, with no stride in the third.
LayerId ssd_backbone(Net& net) {
  net.set_norm(layer::BatchNorm{.epsilon = 1e-4, .decay = 0.997});
  net.conv_relu(64, centred(7, 2));
  net.max_pool(square(3, 2));
  constexpr std::array kBlocks = {3, 4, 6};
  for (int stage = 0; stage < std::ssize(kBlocks); ++stage) {
    const int width = 64 << stage;
    for (int i = 0; i < kBlocks[stage]; ++i) {
      const int stride = stage == 1 && i == 0 ? 2 : 1;
      const LayerId input = net.top();
      const LayerId shortcut = net.channels() == width ? input : net.conv(width, square(1, stride));
      net.from(input).conv_relu(width, centred(3, stride));
      net.close_block(width, square(3), shortcut, Version::kV1);
    }
  }
  net.set_norm(std::nullopt);
  return net.top();
}

Graph ssd300() {
  Net net({300, 300, 3});
  std::vector<LayerId> maps = {ssd_backbone(net)};
  for (int extra = 0; extra < 5; ++extra) {
    const int width = extra < 2 ? 256 : 128;
    net.conv_relu(width, square(1));
    maps.push_back(net.conv_relu(2 * width, extra < 3 ? square(3, 2) : square(3, 1, kValid)));
  }
  constexpr std::array kAnchors = {4, 6, 6, 6, 4, 4};
  std::vector<LayerId> heads;
  for (size_t i = 0; i < maps.size(); ++i) {
    for (const int values : {kBoxCoordinates, kCocoClasses}) {
      heads.push_back(net.from(maps[i]).conv(kAnchors[i] * values, square(3)));
    }
  }
  return net.end_with(heads);
}

}  // namespace

void add_ssd(std::vector<Entry>& zoo) {
  zoo.push_back({"ssd300", "coco", 32, {.rates = {1e-3}, .reference_batch_size = 32}, ssd300});
}

}  // namespace cnnbench::zoo
