#include <fmt/core.h>

#include "tests/support/cases.h"

// These cases have the layers and the outputs of segmenters, detectors and upscalers.
namespace cnnbench::support {
namespace {

using zoo::kResNetNorm;
using zoo::Net;
using zoo::square;

Case regress(std::string name, Net& net, int64_t batch_size, std::vector<LayerId> outputs = {}) {
  outputs.push_back(net.top());
  return {std::move(name), net.end_with(outputs), training_at(batch_size)};
}

// A few channels leave padding in every layout, and many fill several vectors.
void add_in_two_widths(std::vector<Case>& all, const char* name,
                       const std::vector<LayerKind>& layers) {
  for (const int channels : {12, 96}) {
    Net net = stem(channels == 12 ? 6 : 2, 4, channels);
    std::ranges::for_each(layers, [&](const LayerKind& kind) { net.add(kind); });
    all.push_back(regress(fmt::format("{}_{}", name, channels), net, channels == 12 ? 3 : 2));
  }
}

void add_pixel_layer_cases(std::vector<Case>& all) {
  using layer::Resize;
  constexpr Interpolation kBilinear = Interpolation::kBilinear;
  add_in_two_widths(
      all, "resize",
      {Resize{.size = {7, 5}, .mode = kBilinear},
       Resize{.scale = {0.5, 2}, .coordinates = Coordinates::kAsymmetric},
       Resize{.size = {4, 3}, .mode = kBilinear, .coordinates = Coordinates::kAlignCorners}});
  add_in_two_widths(
      all, "reflected_and_edge_padding",
      {layer::Pad{{1, 0, 3, 2}, PadMode::kReflect}, layer::Pad{{0, 2, 1, 0}, PadMode::kEdge}});
  add_in_two_widths(all, "blocks_dcr", {layer::DepthToSpace{{2, 3}}, layer::SpaceToDepth{{1, 2}}});
  add_in_two_widths(all, "blocks_crd",
                    {layer::DepthToSpace{{3, 2}, BlockOrder::kCrd},
                     layer::SpaceToDepth{{2, 4}, BlockOrder::kCrd}});
  add_in_two_widths(all, "group_norm_and_prelu",
                    {layer::GroupNorm{3, 1e-3}, layer::Prelu{}, layer::GroupNorm{12, 1e-2, false},
                     layer::Prelu{-0.5, true}});

  // Tensors of one pixel are padded where others are not.
  Net net = stem(3, 5, 6);
  net.add(layer::SpaceToDepth{{3, 5}, BlockOrder::kCrd});
  net.add(layer::GroupNorm{2});
  net.add(layer::Prelu{});
  net.add(layer::DepthToSpace{{2, 3}});
  net.add(Resize{.size = {1, 1}, .mode = kBilinear});
  net.add(Resize{.size = {3, 2}});
  all.push_back(regress("through_one_pixel", net, 3));

  // Several blocks of a GPU share each image, and nothing before these layers learns.
  Net large({40, 26, 5});
  const LayerId normal = large.add(layer::GroupNorm{1});
  large.from(kInputLayer).add(layer::Prelu{.shared = true});
  all.push_back(regress("norm_and_prelu_of_the_input", large, 1, {normal}));
}

void add_transposed_cases(std::vector<Case>& all) {
  using layer::ConvTranspose;
  Net net({3, 4, 3});
  net.add(ConvTranspose{10, square(2, 2, kValid)});
  net.relu();
  net.add(ConvTranspose{5, {{3, 2}, {1, 3}, Margins{2, 0, 1, 1}, {2, 1}}, 1, true, 0, {0, 2}});
  all.push_back(regress("transposed", net, 2));

  // The first sum could be folded into a dgrad, and the 3 x 3 layer suits Winograd's method.
  Net wide = stem(8, 8, 32);
  const LayerId skip = wide.top();
  wide.add(layer::Add{}, {skip, wide.add(ConvTranspose{32, square(3), 1, false})});
  wide.add(ConvTranspose{32, square(3, 2), 32});
  wide.add(ConvTranspose{8, square(1), 2});
  all.push_back(regress("transposed_groups_and_sum", wide, 2));

  Net generator({1, 1, 9});
  generator.add(ConvTranspose{5, square(3, 1, kValid)});
  generator.add(kResNetNorm);
  generator.add(ConvTranspose{3, square(4, 2)});
  all.push_back(regress("transposed_from_one_pixel", generator, 4));
}

// The CPU takes these phase by phase, and the sizes leave some phases shorter than others.
Case dilated_by_phase() {
  Net net = stem(13, 11, 32);
  net.add(layer::Conv{32, {{3, 3}, {}, kSame, {2, 1}}});
  net.relu();
  net.add(layer::Conv{32, {{5, 5}, {}, Margins{4, 2, 6, 3}, {2, 3}}, 32});
  return regress("dilated_by_phase", net, 1);
}

Case small_unet() {
  Net net({8, 12, 3});
  net.set_norm(kResNetNorm);
  const LayerId skip = net.conv_relu(8, square(3));
  net.max_pool(square(2, 2, kValid));
  net.conv_relu(16, square(3));
  net.add(layer::Concat{}, {skip, net.add(layer::ConvTranspose{8, square(2, 2, kValid)})});
  net.conv_relu(8, square(3));
  net.add(layer::Conv{2, square(1)});
  return regress("unet", net, 2);
}

void add_output_cases(std::vector<Case>& all) {
  // Outputs lie inside patterns that would otherwise be fused, and one depends on no parameter.
  Net net({6, 7, 3});
  const LayerId fixed = net.avg_pool(square(2));
  const LayerId product = net.bare_conv(9, square(3));
  net.add(kResNetNorm);
  const LayerId rectified = net.relu();
  net.max_pool(square(2, 2));
  net.add(layer::Dense{1});
  all.push_back(regress("outputs_inside_chains", net, 3, {rectified, fixed, product}));

  Net heads = stem(4, 4, 6);
  const LayerId body = heads.relu();
  const LayerId first = heads.add(layer::Dense{7});
  heads.from(body).add(layer::GlobalAvgPool{});
  heads.add(layer::Dense{7});
  all.push_back(regress("auxiliary_head", heads, 5, {first}));

  Net signal({1, 50, 2});
  signal.conv(6, {{1, 5}, {1, 2}});
  signal.max_pool({{1, 3}, {1, 2}});
  signal.add(layer::ConvTranspose{1, {{1, 4}, {1, 2}}});
  all.push_back(regress("signal", signal, 3));
}

}  // namespace

void add_pixel_cases(std::vector<Case>& all) {
  add_pixel_layer_cases(all);
  add_transposed_cases(all);
  add_output_cases(all);
  all.push_back(dilated_by_phase());
  Case unet = small_unet();
  all.push_back(unet);
  unet.name += "_forward_only";
  unet.training.forward_only = true;
  all.push_back(unet);
}

}  // namespace cnnbench::support
