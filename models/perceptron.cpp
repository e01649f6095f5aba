#include "models/families.h"
#include "models/net.h"

namespace cnnbench::zoo {
namespace {

Graph trivial(int image_size, int classes) {
  Net net({image_size, image_size, 3});
  net.dense_relu(1);
  net.dense_relu(4096);
  return net.classify(classes);
}

Graph mlp() {
  Net net({.channels = 784});
  for (const int units : {1050, 4901, 500}) {
    net.add(layer::Dense{units});
    net.add(layer::Activate{Activation::kSigmoid});
  }
  return net.classify(10);
}

}  // namespace

void add_perceptrons(std::vector<Entry>& zoo) {
  zoo.push_back({"trivial", "imagenet", 32, {}, [] { return trivial(227, kImageNetClasses); }});
  zoo.push_back({"trivial", "cifar10", 32, {}, [] { return trivial(32, kCifarClasses); }});
  zoo.push_back({"mlp", "mnist", 500, {}, mlp});
}

}  // namespace cnnbench::zoo
