#include <array>

#include "models/families.h"
#include "models/net.h"

namespace cnnbench::zoo {
namespace {

// One branch of an Inception module. The `trunk` layers run in sequence, and each of the `forks`
// reads the last of them. Every convolution is followed by a ReLU.
struct Branch {
  std::vector<LayerKind> trunk;
  std::vector<LayerKind> forks{};
};

LayerKind conv(int filters, int height, int width) {
  return layer::Conv{filters, {{height, width}, {}, kSame}};
}

LayerKind conv(int filters, int kernel = 1) {
  return conv(filters, kernel, kernel);
}

LayerKind unpadded(int filters, int kernel, int stride = 1) {
  return layer::Conv{filters, square(kernel, stride, kValid)};
}

LayerKind halving(int filters) {
  return unpadded(filters, 3, 2);
}

constexpr layer::Pool kHalvingPool{Pooling::kMax, square(3, 2, kValid)};
constexpr layer::Pool kMaxPool{Pooling::kMax, square(3)};
constexpr layer::Pool kAvgPool{Pooling::kAverage, square(3)};

LayerId stack(Net& net, const std::vector<LayerKind>& layers) {
  for (const LayerKind& kind : layers) {
    const auto* convolution = std::get_if<layer::Conv>(&kind);
    convolution ? net.conv_relu(convolution->filters, convolution->window) : net.add(kind);
  }
  return net.top();
}

void mix(Net& net, const std::vector<Branch>& branches) {
  const LayerId input = net.top();
  std::vector<LayerId> ends;
  for (const Branch& branch : branches) {
    const LayerId trunk = stack(net.from(input), branch.trunk);
    if (branch.forks.empty()) {
      ends.push_back(trunk);
    }
    for (const LayerKind& fork : branch.forks) {
      ends.push_back(stack(net.from(trunk), {fork}));
    }
  }
  net.add(layer::Concat{}, ends);
}

// Each module is a row of the paper's table: 1x1, 3x3 reduce, 3x3, 5x5 reduce, 5x5, pool
// projection.
void googlenet_stage(Net& net, const std::vector<std::array<int, 6>>& modules) {
  net.max_pool(square(3, 2));
  for (const auto& [ones, reduce_3, threes, reduce_5, fives, projection] : modules) {
    mix(net, {{{conv(ones)}},
              {{conv(reduce_3), conv(threes, 3)}},
              {{conv(reduce_5), conv(fives, 5)}},
              {{kMaxPool, conv(projection)}}});
  }
}

Graph googlenet() {
  Net net({224, 224, 3});
  net.conv_relu(64, square(7, 2));
  net.max_pool(square(3, 2));
  stack(net, {conv(64), conv(192, 3)});
  googlenet_stage(net, {{64, 96, 128, 16, 32, 32}, {128, 128, 192, 32, 96, 64}});
  googlenet_stage(net, {{192, 96, 208, 16, 48, 64},
                        {160, 112, 224, 24, 64, 64},
                        {128, 128, 256, 24, 64, 64},
                        {112, 144, 288, 32, 64, 64},
                        {256, 160, 320, 32, 128, 128}});
  googlenet_stage(net, {{256, 160, 320, 32, 128, 128}, {384, 192, 384, 48, 128, 128}});
  net.avg_pool(square(7, 1, kValid));
  return net.classify(kImageNetClasses);
}

// The `grid` functions are named for the side of their feature maps: 35, 17 or 8 pixels.
void inception3_grid_35(Net& net) {
  for (const int projection : {32, 64, 64}) {
    mix(net, {{{conv(64)}},
              {{conv(48), conv(64, 5)}},
              {{conv(64), conv(96, 3), conv(96, 3)}},
              {{kAvgPool, conv(projection)}}});
  }
  mix(net, {{{halving(384)}}, {{conv(64), conv(96, 3), halving(96)}}, {{kHalvingPool}}});
}

void inception3_grid_17(Net& net) {
  for (const int n : {128, 160, 160, 192}) {
    mix(net, {{{conv(192)}},
              {{conv(n), conv(n, 1, 7), conv(192, 7, 1)}},
              {{conv(n), conv(n, 7, 1), conv(n, 1, 7), conv(n, 7, 1), conv(192, 1, 7)}},
              {{kAvgPool, conv(192)}}});
  }
  mix(net, {{{conv(192), halving(320)}},
            {{conv(192), conv(192, 1, 7), conv(192, 7, 1), halving(192)}},
            {{kHalvingPool}}});
}

void inception3_grid_8(Net& net) {
  const std::vector forks{conv(384, 1, 3), conv(384, 3, 1)};
  for (const layer::Pool& pool : {kAvgPool, kMaxPool}) {
    mix(net, {{{conv(320)}},
              {{conv(384)}, forks},
              {{conv(448), conv(384, 3)}, forks},
              {{pool, conv(192)}}});
  }
}

Graph inception3() {
  Net net({299, 299, 3});
  net.set_norm(kUnscaledNorm);
  stack(net, {halving(32), unpadded(32, 3), conv(64, 3), kHalvingPool, unpadded(80, 1),
              unpadded(192, 3), kHalvingPool});
  inception3_grid_35(net);
  inception3_grid_17(net);
  inception3_grid_8(net);
  net.avg_pool(square(8, 1, kValid));
  return net.classify(kImageNetClasses);
}

void inception4_stem(Net& net) {
  stack(net, {halving(32), unpadded(32, 3), conv(64, 3)});
  mix(net, {{{kHalvingPool}}, {{halving(96)}}});
  mix(net, {{{conv(64), unpadded(96, 3)}},
            {{conv(64), conv(64, 7, 1), conv(64, 1, 7), unpadded(96, 3)}}});
  mix(net, {{{halving(192)}}, {{kHalvingPool}}});
}

void inception4_grid_35(Net& net) {
  for (int i = 0; i < 4; ++i) {
    mix(net, {{{kAvgPool, conv(96)}},
              {{conv(96)}},
              {{conv(64), conv(96, 3)}},
              {{conv(64), conv(96, 3), conv(96, 3)}}});
  }
  mix(net, {{{kHalvingPool}}, {{halving(384)}}, {{conv(192), conv(224, 3), halving(256)}}});
}

void inception4_grid_17(Net& net) {
  for (int i = 0; i < 7; ++i) {
    mix(net, {{{kAvgPool, conv(128)}},
              {{conv(384)}},
              {{conv(192), conv(224, 1, 7), conv(256, 7, 1)}},
              {{conv(192), conv(192, 1, 7), conv(224, 7, 1), conv(224, 1, 7), conv(256, 7, 1)}}});
  }
  mix(net, {{{kHalvingPool}},
            {{conv(192), halving(192)}},
            {{conv(256), conv(256, 1, 7), conv(320, 7, 1), halving(320)}}});
}

void inception4_grid_8(Net& net) {
  const LayerKind wide = conv(256, 1, 3);
  const LayerKind tall = conv(256, 3, 1);
  for (int i = 0; i < 3; ++i) {
    mix(net, {{{kAvgPool, conv(256)}},
              {{conv(256)}},
              {{conv(384)}, {wide, tall}},
              {{conv(384), conv(448, 1, 3), conv(512, 3, 1)}, {tall, wide}}});
  }
}

Graph inception4() {
  Net net({299, 299, 3});
  net.set_norm(kUnscaledNorm);
  inception4_stem(net);
  inception4_grid_35(net);
  inception4_grid_17(net);
  inception4_grid_8(net);
  net.add(layer::GlobalAvgPool{});
  net.add(layer::Dropout{0.2});
  return net.classify(kImageNetClasses);
}

}  // namespace

void add_inceptions(std::vector<Entry>& zoo) {
  zoo.push_back({"googlenet", "imagenet", 32, {}, googlenet});
  zoo.push_back({"inception3", "imagenet", 32, {}, inception3});
  zoo.push_back({"inception4", "imagenet", 32, {}, inception4});
}

}  // namespace cnnbench::zoo
