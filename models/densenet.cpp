#include "models/families.h"
#include "models/net.h"

namespace cnnbench::zoo {
namespace {

Graph densenet(int layers_per_block, int growth) {
  Net net({32, 32, 3});
  net.conv(16, square(3));
  for (int block = 0; block < 3; ++block) {
    for (int i = 0; i < layers_per_block; ++i) {
      const LayerId input = net.top();
      net.norm_relu(kResNetNorm);
      net.add(layer::Concat{}, {input, net.conv(growth, square(3))});
    }
    net.norm_relu(kResNetNorm);
    if (block < 2) {
      // The paper keeps all the channels here. tf_cnn_benchmarks keeps twice the growth rate.
      net.conv_relu(2 * growth, square(1));
      net.avg_pool(square(2, 2, kValid));
    }
  }
  net.add(layer::GlobalAvgPool{});
  return net.classify(kCifarClasses);
}

}  // namespace

void add_densenets(std::vector<Entry>& zoo) {
  const Schedule schedule{.rates = {0.1, 0.01, 0.001, 0.0001}, .boundary_epochs = {150, 225, 300}};
  zoo.push_back({"densenet40_k12", "cifar10", 64, schedule, [] { return densenet(12, 12); }});
  zoo.push_back({"densenet100_k12", "cifar10", 64, schedule, [] { return densenet(32, 12); }});
  zoo.push_back({"densenet100_k24", "cifar10", 64, schedule, [] { return densenet(32, 24); }});
}

}  // namespace cnnbench::zoo
