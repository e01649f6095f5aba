#include <fmt/core.h>

#include "models/torchvision.h"
#include "tests/support/cases.h"

// These cases have the layers of format 2.
namespace cnnbench::support {
namespace {

using zoo::kResNetNorm;
using zoo::Net;
using zoo::square;

// Each activation follows a bias, a batch norm, a layer scale, a sum, and nothing that it fuses
// with.
void add_activation_cases(std::vector<Case>& all) {
  for (const layer::Activate& activate : all_activations()) {
    if (activate.function <= Activation::kSigmoid) {
      continue;
    }
    Net net = stem(5, 4, all.size() % 2 == 0 ? 5 : 24);
    const LayerId first = net.add(activate);
    net.add(kResNetNorm);
    net.add(activate);
    net.add(layer::Scale{4});
    net.add(activate);
    net.add(layer::Add{}, {net.top(), first});
    net.add(activate);
    net.avg_pool(square(2));
    net.add(activate);
    net.add(layer::Dense{9});
    net.add(activate);
    all.push_back(finish(type_name(activate), net, 3));
  }
}

void add_plain_layer_cases(std::vector<Case>& all) {
  const auto add = [&](const char* name, const LayerKind& kind) {
    for (const int channels : {6, 40}) {
      Net net = stem(7, channels == 6 ? 5 : 8, channels);
      net.add(kind);
      all.push_back(finish(fmt::format("{}_{}", name, channels), net, 3));
    }
  };
  add("layer_norm", layer::LayerNorm{1e-3});
  add("scale", layer::Scale{0.5});
  add("drop_path", layer::DropPath{0.4});
  add("slice_channels", layer::SliceChannels{3, 2});
  add("channel_shuffle", layer::ChannelShuffle{2});
  add("pad_and_crop", layer::Pad{{2, -1, -3, 1}});
  add("crop_to_one_pixel", layer::Pad{{-3, -3, -1, -3}});
  add("dilated", layer::Conv{9, {{3, 2}, {1, 1}, kSame, {2, 3}}});
  add("dilated_groups_stride_2", layer::Conv{8, {{3, 3}, {2, 2}, Margins{3, 1, 2, 2}, {2, 2}}, 2});

  Net fixed({4, 5, 3});
  fixed.add(layer::Scale{0.5, false});
  fixed.add(layer::Bias{-0.25, false});
  fixed.add(layer::LayerNorm{0.1});
  fixed.bare_conv(9, square(3));
  fixed.add(layer::Scale{-1.5, false});
  fixed.add(layer::Bias{0.5, false});
  fixed.add(layer::Bias{});
  all.push_back(finish("constants", fixed, 3));

  // A norm's input also reaches the sum directly, and through a scale.
  Net beside({6, 5, 3});
  const LayerId x = beside.bare_conv(8, square(1));
  beside.add(layer::Add{}, {beside.add(kResNetNorm), x});
  const LayerId sum = beside.relu();
  const LayerId normal = beside.add(kResNetNorm);
  beside.add(layer::Add{}, {normal, beside.from(sum).add(layer::Scale{0.5})});
  all.push_back(finish("norms_beside_their_inputs", beside, 4));

  Net wide = stem(2, 3, 1100);
  wide.add(layer::LayerNorm{});
  wide.add(layer::GlobalAvgPool{});
  wide.add(layer::LayerNorm{});
  all.push_back(finish("layer_norm_1100", wide, 3));
  all.back().training.optimizer.schedule.rates[0] /= 10;
}

void add_product_cases(std::vector<Case>& all) {
  for (const auto& [channels, side] : {std::pair{5, 3}, {72, 12}, {8, 23}}) {
    Net net = stem(side, side + 1, channels);
    net.add(kResNetNorm);
    net.add(layer::Activate{channels == 5 ? Activation::kRelu6 : Activation::kSilu});
    zoo::squeeze_and_excite(net, 3, {Activation::kRelu}, {Activation::kSigmoid});
    net.add(layer::GlobalAvgPool{});
    all.push_back(finish(fmt::format("squeeze_and_excitation_{}", channels), net, 2));
  }
  Net net = stem(3, 5, 7);
  const LayerId x = net.top();
  const LayerId squared = net.add(layer::Mul{}, {x, x});
  net.add(layer::Mul{}, {net.add(layer::GlobalAvgPool{}), x});
  net.add(layer::Add{}, {net.top(), squared});
  net.relu();
  net.add(layer::Mul{}, {net.top(), net.from(x).add(layer::Activate{Activation::kTanh})});
  all.push_back(finish("products", net, 3));
}

// Every form of the CPU's own kernel for narrow groups, on widths around its strips of seven.
void add_depthwise_cases(std::vector<Case>& all) {
  for (const int stride : {1, 2}) {
    for (const int kernel : {3, 5, 7}) {
      Net net = stem(6, 12 + kernel, 19);
      net.conv(19, zoo::centred(kernel, stride), 19);
      net.relu();
      net.conv(19, {{2, kernel}, {stride, stride}, Margins{0, 1, kernel - 1, 0}}, 19);
      all.push_back(finish(fmt::format("depthwise_{}_stride_{}", kernel, stride), net, 3));
    }
    Net net = stem(5, 15, 24);
    net.conv(24, zoo::centred(3, stride), 6);
    net.conv(24, square(3, stride), 3);
    net.conv(24, square(3), 12);
    all.push_back(finish(fmt::format("narrow_groups_stride_{}", stride), net, 2));
  }
}

Case small_convnext() {
  Net net({8, 8, 3});
  net.conv(16, square(2, 2, kValid));
  for (const double rate : {0.0, 0.3}) {
    const LayerId input = net.top();
    net.conv(16, square(7), 16);
    net.add(layer::LayerNorm{1e-6});
    net.conv(32, square(1));
    net.add(layer::Activate{Activation::kGelu});
    net.conv(16, square(1));
    net.add(layer::Scale{0.5});
    zoo::add_shortcut(net, input, rate);
  }
  net.add(layer::GlobalAvgPool{});
  net.add(layer::LayerNorm{1e-6});
  return finish("convnext", net, 4, 11);
}

Case small_efficientnet() {
  Net net({9, 9, 3});
  net.set_norm(kResNetNorm);
  const LayerId input = net.conv(8, square(3, 2));
  net.conv(24, square(1));
  net.add(layer::Activate{Activation::kHardSwish});
  net.conv(24, square(5), 24);
  net.add(layer::Activate{Activation::kSilu});
  zoo::squeeze_and_excite(net, 2, {Activation::kSilu}, {Activation::kHardSigmoid, 0.2});
  net.conv(8, square(1));
  zoo::add_shortcut(net, input, 0.3);
  net.add(layer::GlobalAvgPool{});
  return finish("efficientnet", net, 4, 11);
}

}  // namespace

void add_modern_cases(std::vector<Case>& all) {
  add_activation_cases(all);
  add_plain_layer_cases(all);
  add_product_cases(all);
  add_depthwise_cases(all);
  for (Case c : {small_convnext(), small_efficientnet()}) {
    all.push_back(c);
    c.name += "_forward_only";
    c.training.forward_only = true;
    all.push_back(c);
  }
}

}  // namespace cnnbench::support
