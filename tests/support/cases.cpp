#include "tests/support/cases.h"

#include <fmt/core.h>

#include <array>

#include "data/image_set.h"
#include "kernels/random.h"
#include "models/net.h"

namespace cnnbench::support {
namespace {

using zoo::kResNetNorm;
using zoo::Net;
using zoo::square;

constexpr layer::Activate kSigmoid{Activation::kSigmoid};
constexpr layer::Activate kRelu6{Activation::kRelu6};

// Bias, batch norm, sum and ReLU in each of their fused forms.
void add_chains(Net& net) {
  const LayerId shortcut = net.relu();
  net.add(kResNetNorm);
  net.add(layer::Add{}, {net.top(), shortcut});
  net.relu();
}

void add_size_cases(std::vector<Case>& all) {
  for (const int channels : {1, 3, 5, 8, 17, 31, 32, 33, 255, 256, 257, 513, 1023, 1024, 1025}) {
    Net net = stem(3, channels < 255 ? 5 : 2, channels);
    add_chains(net);
    net.max_pool(square(2));
    net.add(layer::GlobalAvgPool{});
    all.push_back(finish(fmt::format("channels_{}", channels), net, 3));
    // So many features that are all alike would make training swing.
    all.back().training.optimizer.schedule.rates[0] /= channels < 255 ? 1 : 10;
  }
  // Batch, height and width.
  constexpr std::array<std::array<int, 3>, 11> kRows{{{1, 1, 31},
                                                      {2, 4, 4},
                                                      {3, 11, 1},
                                                      {3, 5, 17},
                                                      {4, 8, 8},
                                                      {1, 257, 1},
                                                      {7, 1, 73},
                                                      {3, 9, 19},
                                                      {3, 11, 31},
                                                      {4, 16, 16},
                                                      {5, 5, 41}}};
  for (const auto& [batch, height, width] : kRows) {
    Net net = stem(height, width, batch % 2 == 0 ? 8 : 5);
    add_chains(net);
    net.add(layer::GlobalAvgPool{});
    all.push_back(finish(fmt::format("rows_{}", batch * height * width), net, batch));
  }
  for (const auto& [classes, batch] :
       {std::pair{2, 257}, {31, 33}, {33, 1}, {256, 32}, {1001, 5}, {1025, 2}, {3, 1025}}) {
    Net net({.channels = 9});
    all.push_back(finish(fmt::format("classes_{}_batch_{}", classes, batch), net, batch, classes));
  }
}

void add_convolution_cases(std::vector<Case>& all) {
  const auto add = [&](const char* name, int channels, const layer::Conv& conv) {
    Net net = stem(9, 8, channels);
    net.add(conv);
    net.relu();
    all.push_back(finish(fmt::format("conv_{}", name), net, 2));
  };
  add("1x1", 16, {32, square(1)});
  add("1x1_stride_2", 16, {24, square(1, 2)});
  add("1x1_odd", 17, {5, square(1), 1, false});
  add("3x3", 16, {16, square(3)});
  add("3x3_odd", 5, {17, square(3)});
  add("3x3_stride_2", 8, {33, square(3, 2)});
  add("5x5_valid_stride_3", 3, {8, square(5, 3, kValid)});
  add("2x2_stride_past_kernel", 8, {8, square(2, 3, kValid)});
  add("1x7", 8, {8, {{1, 7}, {1, 1}}});
  add("3x1_uneven_strides", 5, {8, {{3, 1}, {1, 2}}});
  add("padded_above_and_right", 8, {5, square(3, 1, Margins{2, 0, 0, 1})});
  add("padded_below_and_left", 5, {8, square(3, 2, Margins{0, 2, 1, 0})});
  add("whole_image", 5, {17, {{9, 8}, {1, 1}, kValid}});
  add("groups_2", 16, {32, square(3), 2});
  add("groups_3_odd", 9, {15, square(3, 2), 3});
  add("depthwise", 16, {16, square(3), 16});
  add("depthwise_odd_stride_2", 17, {17, square(3, 2), 17, false});
  add("depthwise_times_2", 5, {10, square(3), 5});

  Net first({15, 13, 3});
  first.conv_relu(16, zoo::centred(7, 2));
  all.push_back(finish("conv_7x7_on_the_image", first, 2));
  Net grey({9, 9, 1});
  grey.conv_relu(5, square(5));
  all.push_back(finish("conv_on_a_grey_image", grey, 1));
}

void add_single_layer_cases(std::vector<Case>& all) {
  const auto add = [&](const char* name, const LayerKind& kind) {
    for (const int channels : {5, 16}) {
      Net net = stem(7, 6, channels);
      net.add(kind);
      all.push_back(finish(fmt::format("{}_{}", name, channels), net, 3));
    }
  };
  add("sigmoid", kSigmoid);
  add("batch_norm_unscaled", kUnscaled);
  add("max_pool_2x2", layer::Pool{Pooling::kMax, square(2, 2, kValid)});
  add("max_pool_3x3_stride_2", layer::Pool{Pooling::kMax, square(3, 2)});
  add("max_pool_one_sided", layer::Pool{Pooling::kMax, {{3, 2}, {1, 3}, Margins{2, 0, 0, 1}}});
  add("avg_pool_same", layer::Pool{Pooling::kAverage, square(3)});
  add("avg_pool_stride_past_kernel", layer::Pool{Pooling::kAverage, square(2, 3, kValid)});
  add("pad_channels", layer::PadChannels{3, 8});
  add("dropout", layer::Dropout{0.3});
  add("lrn", kLrn);
}

void add_wiring_cases(std::vector<Case>& all) {
  for (const int channels : {3, 16}) {
    Net net = stem(5, 4, channels);
    const LayerId fork = net.top();
    const LayerId left = net.conv_relu(channels + channels / 2, square(3));
    const LayerId right = net.from(fork).avg_pool(square(3));
    net.add(layer::Concat{}, {left, right, fork, kInputLayer, left});
    all.push_back(finish(fmt::format("concat_{}", channels), net, 2));
  }

  // Eight times a unit signal passes 6.
  Net sums = stem(5, 4, 17);
  const LayerId twice = sums.add(layer::Add{}, {sums.top(), sums.top()});
  sums.add(layer::Add{}, {twice, twice, twice, twice});
  sums.add(kRelu6);
  sums.add(layer::GlobalAvgPool{});
  all.push_back(finish("sums_of_one_tensor_and_relu6", sums, 3));

  // Each tensor that a fusion would keep to itself has a second reader.
  Net shared = stem(5, 4, 8);
  const LayerId biased = shared.top();
  const LayerId rectified = shared.relu();
  const LayerId normal = shared.add(kResNetNorm);
  const LayerId sum = shared.add(layer::Add{}, {normal, biased});
  shared.add(layer::Add{}, {shared.add(kSigmoid), sum, normal, rectified});
  all.push_back(finish("fan_out_inside_chains", shared, 3));

  Net unlearned({6, 5, 3});
  unlearned.max_pool(square(2));
  unlearned.add(kLrn);
  unlearned.add(layer::Dropout{0.2});
  unlearned.add(kResNetNorm);
  unlearned.add(kRelu6);
  all.push_back(finish("layers_before_the_first_parameter", unlearned, 3));

  Net flat({5, 7, 3});
  flat.dense_relu(33);
  flat.add(layer::Dense{17, false});
  flat.add(kResNetNorm);
  flat.add(kSigmoid);
  all.push_back(finish("dense_on_the_image", flat, 16));

  for (const auto& [batch, units] : {std::pair{5, 1}, {16, 35}}) {
    Net deep = stem(9, 8, 17);
    deep.add(layer::Dense{units});
    all.push_back(finish(fmt::format("long_dense_rows_to_{}", units), deep, batch));
  }

  // Four sigmoids leave a mean of 260 deviations, where E[x^2] - E[x]^2 keeps two digits in fp32.
  Net offset({16, 17, 5});
  for (int i = 0; i < 4; ++i) {
    offset.add(kSigmoid);
  }
  offset.add(layer::BatchNorm{.epsilon = 1e-9});
  all.push_back(finish("batch_norm_with_a_large_mean", offset, 4));
  all.back().drowns_in_16_bits = true;
}

Case small_resnet_v1() {
  Net net({16, 16, 3});
  net.set_norm(kResNetNorm);
  net.conv_relu(8, zoo::centred(3, 1));
  net.max_pool(square(3, 2));
  for (const int stride : {2, 1}) {
    const LayerId input = net.top();
    const LayerId shortcut = stride == 1 ? input : net.conv(32, square(1, stride));
    net.from(input).conv_relu(8, square(1));
    net.conv_relu(8, zoo::centred(3, stride));
    net.add(layer::Add{}, {net.conv(32, square(1)), shortcut});
    net.relu();
  }
  net.add(layer::GlobalAvgPool{});
  return finish("resnet_v1", net, 4, 11);
}

// The two fused forms of a batch norm, on enough rows for several blocks and enough channels for
// several tiles.
void add_fused_norm_cases(std::vector<Case>& all) {
  for (const auto& [channels, side] : {std::pair{5, 7}, {40, 9}}) {
    Net pair = stem(side, side, 8);
    const LayerId fork = pair.top();
    pair.bare_conv(channels, square(1));
    const LayerId shortcut = pair.add(channels == 5 ? kUnscaled : kResNetNorm);
    pair.from(fork).bare_conv(channels, square(1));
    pair.add(layer::Add{}, {pair.add(kResNetNorm), shortcut});
    pair.relu();
    pair.add(layer::GlobalAvgPool{});
    all.push_back(finish(fmt::format("paired_norms_{}", channels), pair, 4));

    Net pooled = stem(side, side - 1, channels);
    pooled.add(channels == 5 ? kUnscaled : kResNetNorm);
    pooled.add(channels == 5 ? kRelu6 : layer::Activate{Activation::kRelu});
    pooled.max_pool(square(3, 2));
    pooled.add(layer::GlobalAvgPool{});
    all.push_back(finish(fmt::format("pooled_norm_{}", channels), pooled, 4));
  }
  Net first({6, 5, 3});
  first.add(kResNetNorm);
  first.relu();
  first.max_pool(square(2, 2, kValid));
  all.push_back(finish("pooled_norm_of_the_image", first, 3));
}

Case small_resnet_v2() {
  Net net({12, 12, 3});
  net.bare_conv(8, square(3));
  net.set_norm(kResNetNorm);
  for (const int stride : {2, 1}) {
    const LayerId input = net.top();
    net.add(kUnscaled);
    const LayerId activated = net.relu();
    const LayerId shortcut = stride == 1 ? input : net.bare_conv(16, square(1, stride));
    net.from(activated).conv_relu(8, square(3, stride));
    net.add(layer::Add{}, {net.bare_conv(16, square(1)), shortcut});
  }
  net.add(kUnscaled);
  net.relu();
  net.add(layer::GlobalAvgPool{});
  return finish("resnet_v2", net, 4, 11);
}

// Each block's input has four gradients, and the second's has a concatenation within another.
Case small_inception() {
  Net net({6, 6, 3});
  net.set_norm(kUnscaled);
  net.conv_relu(8, square(3));
  for (const int stride : {1, 2}) {
    const LayerId input = net.top();
    const LayerId direct = net.conv_relu(8, square(1, stride));
    const LayerId largest = net.from(input).max_pool(square(3, stride));
    const LayerId wide = net.from(input).conv_relu(16, square(3, stride));
    net.from(input).avg_pool(square(3));
    const LayerId pooled = net.conv_relu(8, square(1, stride));
    const LayerId pair = net.add(layer::Concat{}, {wide, pooled});
    net.add(layer::Concat{}, {direct, pair, largest});
  }
  net.add(layer::GlobalAvgPool{});
  return finish("inception", net, 4, 11);
}

Case small_densenet() {
  Net net({4, 6, 3});
  net.bare_conv(8, square(3));
  for (const int growth : {8, 16, 5}) {
    const LayerId input = net.top();
    net.add(kResNetNorm);
    net.relu();
    net.bare_conv(growth, square(3));
    net.add(layer::Concat{}, {input, net.add(kSigmoid)});
  }
  net.add(layer::GlobalAvgPool{});
  return finish("densenet", net, 4, 11);
}

Case small_vgg() {
  Net net({12, 12, 3});
  for (const int filters : {8, 16}) {
    net.conv_relu(filters, square(3));
    net.conv_relu(filters, square(3));
    net.max_pool(square(2, 2, kValid));
  }
  net.dense_relu(64);
  net.add(layer::Dropout{0.5});
  return finish("vgg", net, 4, 11);
}

Case small_mlp() {
  Net net({.channels = 49});
  for (const int units : {50, 131, 20}) {
    net.add(layer::Dense{units});
    net.add(kSigmoid);
  }
  return finish("mlp", net, 10, 10);
}

void add_training_cases(std::vector<Case>& all) {
  Net net = stem(5, 4, 9);
  add_chains(net);
  net.add(layer::Dropout{0.25});
  net.add(layer::Dense{37});
  net.add(kSigmoid);
  const Case base = finish("", net, 6);
  const auto vary = [&](std::string name) -> Training& {
    return all.emplace_back(Case{std::move(name), base.graph, base.training}).training;
  };
  for (const UpdateMethod optimizer :
       {UpdateMethod::kSgd, UpdateMethod::kMomentum, UpdateMethod::kRmsProp, UpdateMethod::kAdam}) {
    vary(to_string(optimizer)).optimizer.method = optimizer;
    Training& clipped = vary(fmt::format("{}_clipped", to_string(optimizer)));
    clipped.optimizer.method = optimizer;
    clipped.optimizer.settings.gradient_clip = 0.02;
  }
  Training& scheduled = vary("rate_that_changes_each_step");
  scheduled.input.epoch_images = scheduled.batch_size;
  scheduled.optimizer.schedule = {
      .rates = {0.03, 0.003}, .boundary_epochs = {3}, .warmup_epochs = 2};
  OptimizerSettings& scaled = vary("automatic_loss_scale").optimizer.settings;
  scaled.fp16_enable_auto_loss_scale = true;
  scaled.fp16_inc_loss_scale_every_n = 2;
}

// Five steps cross several epochs, and batches span their borders.
Case on_real_data(std::string name, Case c) {
  const Shape shape = c.graph[kInputLayer].output;
  ImageSet set{shape.height, shape.width, shape.channels, {}, {}, 120, 70};
  const int64_t count = 2 * c.training.batch_size - 1;
  for (int64_t i = 0; i < count * shape.size(); ++i) {
    set.bytes.push_back(kernels::random_bits(1, i) % 256);
  }
  for (int64_t i = 0; i < count; ++i) {
    set.labels.push_back(kernels::random_bits(2, i) % c.graph[c.graph.last()].output.channels);
  }
  c.name = std::move(name);
  c.training.input.images = std::make_shared<ImageSet>(std::move(set));
  return c;
}

void add_real_data_cases(std::vector<Case>& all) {
  for (const int channels : {1, 3, 17}) {
    Net net({19, 15, channels});
    net.conv_relu(5, square(3, 2));
    net.add(layer::GlobalAvgPool{});
    all.push_back(on_real_data(fmt::format("real_data_{}", channels), finish("", net, 3)));
  }
  Net pooled({5, 4, 3});
  pooled.avg_pool(square(2));
  all.push_back(on_real_data("real_data_forward_only", finish("", pooled, 4)));
  all.back().training.forward_only = true;
  all.push_back(on_real_data("real_data_flat", small_mlp()));
}

void add_autoencoder_cases(std::vector<Case>& all) {
  const auto add = [&](const char* name, LayerId layer, Case c) {
    c.name = fmt::format("autoencoder_{}", name);
    c.training.objective = objective::Pretrain{layer};
    c.training.optimizer.schedule.rates = {0.2};
    c.training.optimizer.settings.weight_decay = 0.001;
    all.push_back(std::move(c));
  };
  add("of_the_input", 1, small_mlp());
  add("of_real_data", 1, on_real_data("", small_mlp()));
  add("of_the_second_layer", 3, small_mlp());
  add("of_the_third_layer", 5, on_real_data("", small_mlp()));
  Net wide({.channels = 259});
  wide.dense_relu(8);
  add("with_relu_past_one_block", 1, finish("", wide, 257));
}

}  // namespace

// The decay is large enough to be seen, and Adam's epsilon to keep rounding from deciding a step.
Training training_at(int64_t batch_size) {
  return {.batch_size = batch_size,
          .optimizer = {.schedule = {.rates = {0.01}},
                        .settings = {.weight_decay = 0.02, .adam_epsilon = 0.01}}};
}

Net stem(int height, int width, int channels) {
  Net net({height, width, 3});
  net.conv(channels, square(1));
  return net;
}

Case finish(std::string name, Net& net, int64_t batch_size, int classes) {
  return {std::move(name), net.classify(classes), training_at(batch_size)};
}

std::vector<Case> cases() {
  std::vector<Case> all{small_resnet_v1(), small_resnet_v2(), small_vgg(), small_mlp()};
  for (Case inference : std::vector(all)) {
    inference.name += "_forward_only";
    inference.training.forward_only = true;
    all.push_back(std::move(inference));
  }
  add_size_cases(all);
  add_convolution_cases(all);
  add_single_layer_cases(all);
  add_wiring_cases(all);
  add_training_cases(all);
  add_real_data_cases(all);
  add_autoencoder_cases(all);
  all.insert(all.end(), {small_inception(), small_densenet()});
  add_fused_norm_cases(all);
  add_modern_cases(all);
  add_pixel_cases(all);
  add_inference_cases(all);
  return all;
}

}  // namespace cnnbench::support
