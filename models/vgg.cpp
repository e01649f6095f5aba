#include <algorithm>
#include <array>

#include "models/families.h"
#include "models/net.h"

namespace cnnbench::zoo {
namespace {

Graph vgg(const std::array<int, 5>& convs_per_stage) {
  Net net({224, 224, 3});
  int filters = 64;
  for (const int convs : convs_per_stage) {
    for (int i = 0; i < convs; ++i) {
      net.conv_relu(filters, square(3));
    }
    net.max_pool(square(2, 2, kValid));
    filters = std::min(2 * filters, 512);
  }
  return net.classify_with_dropout({4096, 4096}, kImageNetClasses);
}

}  // namespace

void add_vggs(std::vector<Entry>& zoo) {
  zoo.push_back({"vgg11", "imagenet", 64, {}, [] { return vgg({1, 1, 2, 2, 2}); }});
  zoo.push_back({"vgg16", "imagenet", 64, {}, [] { return vgg({2, 2, 3, 3, 3}); }});
  zoo.push_back({"vgg19", "imagenet", 64, {}, [] { return vgg({2, 2, 4, 4, 4}); }});
}

}  // namespace cnnbench::zoo
