#include "micro/workload.h"

#include <numeric>

#include "data/image_set.h"
#include "models/zoo.h"

namespace cnnbench::micro {
namespace {

constexpr int kExtraClasses = 10;

std::shared_ptr<const ImageSet> ramp_images(const Shape& shape) {
  constexpr int64_t kCount = 1024;
  ImageSet set{shape.height, shape.width, shape.channels};
  set.bytes.resize(kCount * shape.size());
  std::iota(set.bytes.begin(), set.bytes.end(), uint8_t{0});
  set.labels.resize(kCount);
  set.mean = set.deviation = 128;
  return std::make_shared<const ImageSet>(std::move(set));
}

Workload loading_lrn_and_dropout(Training training) {
  const Shape image{32, 32, 3};
  Graph graph(image);
  graph.add("conv", layer::Conv{.filters = 64, .window = {.kernel = {3, 3}}});
  graph.add("lrn", layer::Lrn{});
  graph.add("dropout", layer::Dropout{});
  graph.add("mean", layer::GlobalAvgPool{});
  graph.add("classes", layer::Dense{.units = kExtraClasses});
  training.input.images = ramp_images(image);
  return {"extra_layers", graph, training};
}

Workload upscaling(const Training& training) {
  Graph graph({64, 64, 3});
  graph.add("conv", layer::Conv{.filters = 64, .window = {.kernel = {3, 3}}});
  graph.add("norm", layer::GroupNorm{8});
  graph.add("prelu", layer::Prelu{});
  graph.add("shuffle", layer::DepthToSpace{.mode = BlockOrder::kCrd});
  graph.add("resize", layer::Resize{.mode = Interpolation::kBilinear});
  return {"extra_upscaling", graph, training};
}

Workload autoencoder(Training training) {
  training.objective = objective::Pretrain{1};
  training.forward_only = false;
  return {"extra_autoencoder", zoo::find_model("mlp").graph, training};
}

}  // namespace

std::vector<Workload> extra_workloads(const Training& training) {
  return {loading_lrn_and_dropout(training), upscaling(training), autoencoder(training)};
}

}  // namespace cnnbench::micro
