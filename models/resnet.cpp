#include <array>

#include "models/families.h"
#include "models/net.h"

namespace cnnbench::zoo {
namespace {

using Block = void (*)(Net& net, int width, int stride);
using Depths = std::array<int, 4>;

void post_activation_block(Net& net, int width, int first_stride, int second_stride) {
  const LayerId input = net.top();
  const LayerId shortcut = net.channels() == 4 * width
                               ? input
                               : net.conv(4 * width, square(1, first_stride * second_stride));
  net.from(input).conv_relu(width, square(1, first_stride));
  net.conv_relu(width, centred(3, second_stride));
  net.close_block(4 * width, square(1), shortcut, Version::kV1);
}

void block_v1(Net& net, int width, int stride) {
  post_activation_block(net, width, stride, 1);
}

void block_v1_5(Net& net, int width, int stride) {
  post_activation_block(net, width, 1, stride);
}

void block_v2(Net& net, int width, int stride) {
  const LayerId input = net.top();
  const LayerId activated = net.norm_relu(kUnscaledNorm);
  const LayerId shortcut =
      net.channels() == 4 * width ? input : net.bare_conv(4 * width, square(1, stride));
  net.from(activated).conv_relu(width, square(1, stride));
  net.conv_relu(width, square(3));
  net.close_block(4 * width, square(1), shortcut, Version::kV2);
}

Graph resnet(const Depths& depths, Block block) {
  Net net({224, 224, 3});
  net.set_norm(kResNetNorm);
  net.conv_relu(64, centred(7, 2));
  net.max_pool(square(3, 2));
  for (int stage = 0; stage < 4; ++stage) {
    for (int i = 0; i < depths[stage]; ++i) {
      block(net, 64 << stage, stage > 0 && i == 0 ? 2 : 1);
    }
  }
  if (block == block_v2) {
    net.norm_relu(kUnscaledNorm);
  }
  net.add(layer::GlobalAvgPool{});
  return net.classify(kImageNetClasses);
}

}  // namespace

void add_resnets(std::vector<Entry>& zoo) {
  const Schedule schedule{.rates = {0.128, 0.0128, 0.00128, 0.000128, 0.0000128},
                          .boundary_epochs = {30, 60, 80, 90},
                          .reference_batch_size = 256,
                          .warmup_epochs = 5};
  const auto add = [&](const char* name, int batch_size, const Depths& depths, Block block) {
    zoo.push_back({name, "imagenet", batch_size, schedule, [=] { return resnet(depths, block); }});
  };
  add("resnet50", 64, {3, 4, 6, 3}, block_v1);
  add("resnet50_v1.5", 64, {3, 4, 6, 3}, block_v1_5);
  add("resnet50_v2", 64, {3, 4, 6, 3}, block_v2);
  add("resnet101", 32, {3, 4, 23, 3}, block_v1);
  add("resnet101_v2", 32, {3, 4, 23, 3}, block_v2);
  add("resnet152", 32, {3, 8, 36, 3}, block_v1);
  add("resnet152_v2", 32, {3, 8, 36, 3}, block_v2);
}

}  // namespace cnnbench::zoo
