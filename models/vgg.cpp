#include <algorithm>
#include <array>

#include "models/families.h"
#include "models/net.h"

namespace cnnbench::zoo {
namespace {

Graph vgg(const std::array<int, 5>& convs_a_stage) {
  Net net({224, 224, 3});
  int filters = 64;
  for (const int convs : convs_a_stage) {
    for (int i = 0; i < convs; ++i) {
      net.conv_relu(filters, square(3));
    }
    net.max_pool(square(2, 2, kValid));
    filters = std::min(2 * filters, 512);
  }
  for (int i = 0; i < 2; ++i) {
    net.dense_relu(4096);
    net.add(layer::Dropout{0.5});
  }
  return net.classify(kImageNetClasses);
}

}  // namespace

void add_vggs(std::vector<Model>& models) {
  models.push_back({"vgg11", "imagenet", 64, {}, vgg({1, 1, 2, 2, 2})});
  models.push_back({"vgg16", "imagenet", 64, {}, vgg({2, 2, 3, 3, 3})});
  models.push_back({"vgg19", "imagenet", 64, {}, vgg({2, 2, 4, 4, 4})});
}

}  // namespace cnnbench::zoo
