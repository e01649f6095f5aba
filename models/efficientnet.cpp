#include <array>

#include "models/families.h"
#include "models/torchvision.h"

// MobileNetV3 and EfficientNet are made of inverted residual blocks with squeeze-and-excitation.
namespace cnnbench::zoo {
namespace {

constexpr layer::Activate kPlainRelu{Activation::kRelu};
constexpr layer::Activate kHardSwish{Activation::kHardSwish};
constexpr layer::Activate kSilu{Activation::kSilu};

struct InvertedBlock {
  int kernel, stride, inner, outputs;
  int squeezed;  // zero without squeeze-and-excitation
  layer::Activate function;
};

void inverted_block(Net& net, const InvertedBlock& block, const layer::Activate& squeeze,
                    const layer::Activate& gate, double drop_rate) {
  const LayerId input = net.top();
  const bool keeps_shape = block.stride == 1 && net.channels() == block.outputs;
  if (block.inner != net.channels()) {
    net.conv(block.inner, square(1));
    net.add(block.function);
  }
  net.conv(block.inner, centred(block.kernel, block.stride), block.inner);
  net.add(block.function);
  if (block.squeezed > 0) {
    squeeze_and_excite(net, block.squeezed, squeeze, gate);
  }
  net.conv(block.outputs, square(1));
  if (keeps_shape) {
    add_shortcut(net, input, drop_rate);
  }
}

Graph mobilenet_v3_large() {
  constexpr std::array<InvertedBlock, 15> kBlocks{{{3, 1, 16, 16, 0, kPlainRelu},
                                                   {3, 2, 64, 24, 0, kPlainRelu},
                                                   {3, 1, 72, 24, 0, kPlainRelu},
                                                   {5, 2, 72, 40, 24, kPlainRelu},
                                                   {5, 1, 120, 40, 32, kPlainRelu},
                                                   {5, 1, 120, 40, 32, kPlainRelu},
                                                   {3, 2, 240, 80, 0, kHardSwish},
                                                   {3, 1, 200, 80, 0, kHardSwish},
                                                   {3, 1, 184, 80, 0, kHardSwish},
                                                   {3, 1, 184, 80, 0, kHardSwish},
                                                   {3, 1, 480, 112, 120, kHardSwish},
                                                   {3, 1, 672, 112, 168, kHardSwish},
                                                   {5, 2, 672, 160, 168, kHardSwish},
                                                   {5, 1, 960, 160, 240, kHardSwish},
                                                   {5, 1, 960, 160, 240, kHardSwish}}};
  Net net({224, 224, 3});
  net.set_norm(layer::BatchNorm{.epsilon = 0.001, .decay = 0.99, .scale = true});
  net.conv(16, centred(3, 2));
  net.add(kHardSwish);
  for (const InvertedBlock& block : kBlocks) {
    inverted_block(net, block, kPlainRelu, {Activation::kHardSigmoid, 1.0 / 6}, 0);
  }
  net.conv(960, square(1));
  net.add(kHardSwish);
  net.add(layer::GlobalAvgPool{});
  net.add(layer::Dense{1280});
  net.add(kHardSwish);
  net.add(layer::Dropout{0.2});
  return net.classify(kTorchvisionClasses);
}

Graph efficientnet_b0() {
  // The expansion, kernel, stride, outputs and blocks of each stage.
  constexpr std::array<std::array<int, 5>, 7> kTable{{{1, 3, 1, 16, 1},
                                                      {6, 3, 2, 24, 2},
                                                      {6, 5, 2, 40, 2},
                                                      {6, 3, 2, 80, 3},
                                                      {6, 5, 1, 112, 3},
                                                      {6, 5, 2, 192, 4},
                                                      {6, 3, 1, 320, 1}}};
  Net net({224, 224, 3});
  net.set_norm(kResNetNorm);
  net.conv(32, centred(3, 2));
  net.add(kSilu);
  int number = 0;
  for (const auto& [expansion, kernel, stride, outputs, blocks] : kTable) {
    for (int i = 0; i < blocks; ++i, ++number) {
      inverted_block(net,
                     {kernel, i == 0 ? stride : 1, expansion * net.channels(), outputs,
                      net.channels() / 4, kSilu},
                     kSilu, {Activation::kSigmoid}, number / 80.0);
    }
  }
  net.conv(1280, square(1));
  net.add(kSilu);
  net.add(layer::GlobalAvgPool{});
  net.add(layer::Dropout{0.2});
  return net.classify(kTorchvisionClasses);
}

}  // namespace

void add_efficientnets(std::vector<Entry>& zoo) {
  zoo.push_back({"mobilenet_v3_large", "imagenet", 32, {}, mobilenet_v3_large});
  zoo.push_back({"efficientnet_b0", "imagenet", 32, {}, efficientnet_b0});
}

}  // namespace cnnbench::zoo
