#include "models/families.h"
#include "models/net.h"

namespace cnnbench::zoo {
namespace {

LayerId convolve_twice(Net& net, int channels) {
  net.conv_relu(channels, square(3));
  return net.conv_relu(channels, square(3));
}

// This is Ronneberger's U-Net as it is built today: with padding and batch norms.
Graph unet() {
  constexpr int kLevels = 5;
  Net net({256, 256, 3});
  net.set_norm(kResNetNorm);
  std::vector<LayerId> skips;
  for (int level = 0; level + 1 < kLevels; ++level) {
    skips.push_back(convolve_twice(net, 64 << level));
    net.max_pool(square(2, 2, kValid));
  }
  convolve_twice(net, 64 << (kLevels - 1));
  for (int level = kLevels - 2; level >= 0; --level) {
    const LayerId up = net.add(layer::ConvTranspose{64 << level, square(2, 2, kValid)});
    net.add(layer::Concat{}, {skips[level], up});
    convolve_twice(net, 64 << level);
  }
  return net.end_with({net.add(layer::Conv{2, square(1)})});
}

}  // namespace

void add_unet(std::vector<Entry>& zoo) {
  zoo.push_back({"unet", "custom", 8, {}, unet});
}

}  // namespace cnnbench::zoo
