#include <utility>

#include "backend/cuda/ops/program.h"
#include "backend/kernel_settings.h"
#include "backend/shared_ops.h"
#include "data/image_set.h"

// This file describes the ops that are neither convolutions, batch norm chains nor the update.
namespace cnnbench::cuda {
namespace {

using cnnbench::describe_single;

void add_gather(Program& program, TensorId y, std::span<const ChannelRange> ranges) {
  gpu::Gather gather{.out = program.images(y)};
  for (const auto& [x, first, end, offset] : ranges) {
    const gpu::Images in = program.images(x == kNoTensor ? y : x);
    gather.parts[gather.part_count++] = {
        .in = in,
        .x = program.view(x, 1.0 * (end - first) / in.padded_channels),
        .first = first,
        .end = end,
        .offset = offset};
  }
  gather.y =
      program.view(y, 1.0 * (ranges.back().end - ranges[0].first) / gather.out.padded_channels);
  program.add_kernel(gpu::gather, gather);
}

gpu::Dropout dropout_arguments(Program& program, const op::Dropout& s,
                               const gpu::Control* control) {
  MemoryMap& map = program.map;
  return {.images = program.images(s.mask),
          .x = map.read(s.x),
          .mask = map.write(s.mask),
          .y = map.write(s.y),
          .rate = static_cast<float>(s.rate),
          .key = s.key,
          .control = control,
          .first_element = s.first_element};
}

gpu::Lrn lrn_arguments(Program& program, const op::LrnGradient& s, float* pulls) {
  MemoryMap& map = program.map;
  return {.images = program.images(s.x),
          .rule = kernel_rule(s.rule),
          .x = map.read(s.x),
          .dy = map.read(s.dy),
          .pulls = pulls,
          .result = map.write(s.dx)};
}

void add_image_sums(Program& program, TensorId a, TensorId b, const gpu::PerImage& sums) {
  const gpu::Images images = program.images(a);
  program.add_kernel(gpu::image_sums, images, program.view(a), program.view(b), sums,
                     program.reduction(gpu::image_partial_bytes(images, program.sm_count)));
}

// The whole data set lies on the device, so a step never waits for the host.
kernels::ByteImages declare_data_set(Program& program) {
  const ImageSet& set = *program.plan.training.input.images;
  return kernel_images(program.plan.training, program.table("the data set's images", set.bytes),
                       program.table("the data set's labels", set.labels));
}

// The kernel finds its batch from the step's number, so one graph serves all steps.
kernels::ByteImages declare_stream(Program& program) {
  const Plan& plan = program.plan;
  program.batches = program.map.persistent_buffer("the streamed batches",
                                                  kDeviceBatches * batch_layout(plan).bytes());
  auto* batches = program.map.at<uint8_t>(program.batches);
  program.initialisers.emplace_back([&plan, batches](const StreamContext& context) {
    const std::vector<uint8_t> noise = placeholder_batch(plan);
    for (int i = 0; i < kDeviceBatches; ++i) {
      upload(batches + i * noise.size(), noise.data(), noise.size(), context.stream());
    }
  });
  return kernel_stream(plan, batches, kDeviceBatches);
}

// The pool kernel gives each output one thread, which is too few for the mean of a large image.
void describe_single(Program& program, const op::Pool& s) {
  constexpr int64_t kMaxPixelsPerThread = 64;
  if (const Dims& x = program.plan.dims(s.x);
      is_global_mean(s.window, x) && x.pixels() > kMaxPixelsPerThread) {
    add_image_sums(program, s.x, kNoTensor, declare_per_image(program, s.y, 1.0 / x.pixels()));
    return;
  }
  program.add_kernel(gpu::pool_forward, declare_pool(program, s.window, s.x, s.y, s.y));
}

// Only the channel ranges that are not already in place through an alias are copied.
void describe_single(Program& program, const op::Gather& s) {
  program.map.tensor(s.y, 0);
  const Alias alias = program.map.alias_of(s.y);
  std::vector<ChannelRange> run;
  for (const ChannelRange& range :
       channel_ranges(program.plan, s, program.map.storage(s.y).padded.c)) {
    const Alias source = program.map.alias_of(range.x);
    const bool is_there =
        source.host == alias.host && source.channel == alias.channel + range.offset;
    if (!run.empty() && (is_there || run.size() == gpu::Gather::kMaxParts)) {
      add_gather(program, s.y, std::exchange(run, {}));
    }
    if (!is_there) {
      run.push_back(range);
    }
  }
  if (!run.empty()) {
    add_gather(program, s.y, run);
  }
}

void describe_single(Program& program, const op::Dropout& s) {
  program.add_kernel(gpu::dropout, dropout_arguments(program, s, program.step_control()));
}

void describe_single(Program& program, const op::DropoutGradient& s) {
  program.add_kernel(
      gpu::dropout,
      dropout_arguments(program, {.x = s.dy, .mask = s.mask, .y = s.dx, .rate = s.rate}, nullptr));
}

void describe_single(Program& program, const op::DrawPaths& s) {
  const op::Dropout paths{kNoTensor, s.mask, kNoTensor, s.rate, s.key, s.first_image};
  program.add_kernel(gpu::draw_paths, dropout_arguments(program, paths, program.step_control()));
}

void describe_single(Program& program, const op::GateGradient& s) {
  add_image_sums(program, s.dy, s.x, declare_per_image(program, s.dgate));
}

void describe_single(Program& program, const op::LayerNorm& s) {
  MemoryMap& map = program.map;
  program.add_kernel(gpu::layer_norm, gpu::LayerNorm{.images = program.images(s.x),
                                                     .epsilon = static_cast<float>(s.epsilon),
                                                     .x = map.write(s.x),
                                                     .gamma = map.floats(s.gamma),
                                                     .beta = map.floats(s.beta),
                                                     .result = map.write(s.y)});
}

// Both kernels read x and dy.
void describe_single(Program& program, const op::LayerNormGradient& s) {
  MemoryMap& map = program.map;
  const gpu::Images images = program.images(s.x);
  const gpu::LayerNorm arguments{
      .images = images,
      .epsilon = static_cast<float>(s.epsilon),
      .x = map.write(s.x, 2),
      .gamma = map.floats(s.gamma),
      .result = map.write(s.dx),
      .dy = map.write(s.dy, 2),
      .dgamma = map.floats(s.dgamma),
      .dbeta = map.floats(s.dbeta),
      .moments = map.at<float>(map.workspace(size_t{images.rows()} * 2 * sizeof(float)))};
  program.add_kernel(gpu::layer_norm, arguments);
  program.add_kernel(gpu::layer_norm_sums, arguments,
                     program.reduction(gpu::partial_bytes(images, program.sm_count)));
}

void describe_single(Program& program, const op::Lrn& s) {
  program.add_kernel(gpu::lrn_forward,
                     lrn_arguments(program, {s.rule, kNoTensor, s.x, s.y}, nullptr));
}

void describe_single(Program& program, const op::LrnGradient& s) {
  MemoryMap& map = program.map;
  auto* pulls = map.at<float>(map.workspace(map.storage(s.x).as(DataType::kFloat).bytes()));
  program.add_kernel(gpu::lrn_pulls, lrn_arguments(program, {s.rule, s.dy, s.x, kNoTensor}, pulls));
  program.add_kernel(gpu::lrn_backward, lrn_arguments(program, s, pulls));
}

void describe_single(Program& program, const op::Loss& s) {
  MemoryMap& map = program.map;
  const gpu::Loss loss{.images = program.images(s.logits),
                       .logits = map.read(s.logits),
                       .labels = map.labels(s.labels),
                       .dlogits = map.write(s.dlogits),
                       .loss = map.floats(s.loss),
                       .accuracy = map.floats(s.accuracy),
                       .control = program.step_control(),
                       .earlier = map.floats(s.earlier)};
  program.add_kernel(gpu::loss, loss, program.reduction(gpu::loss_partial_bytes(loss.images)));
}

void describe_single(Program& program, const op::LoadBatch& s) {
  program.add_kernel(gpu::load_batch, gpu::LoadBatch{.set = program.plan.training.input.images
                                                                ? declare_data_set(program)
                                                                : declare_stream(program),
                                                     .key = s.key,
                                                     .images = program.images(s.input),
                                                     .input = program.map.write(s.input),
                                                     .labels = program.map.labels(s.labels),
                                                     .control = program.step_control()});
}

void describe_single(Program& program, const op::SquaredError& s) {
  MemoryMap& map = program.map;
  const gpu::SquaredError error{.images = program.images(s.y),
                                .y = map.read(s.y),
                                .target = map.read(s.target),
                                .dy = map.write(s.dy),
                                .loss = map.floats(s.loss),
                                .control = program.step_control(),
                                .earlier = map.floats(s.earlier)};
  program.add_kernel(gpu::squared_error, error,
                     program.reduction(gpu::squared_error_partial_bytes(program.sm_count)));
}

void describe_single(Program& program, const op::TiedGradient& s) {
  MemoryMap& map = program.map;
  program.add_kernel(gpu::wide_sum,
                     gpu::WideSum{.element = element_of(map.storage(s.a).type),
                                  .count = static_cast<unsigned>(map.storage(s.dw).padded.size()),
                                  .a = map.read(s.a),
                                  .b = map.read(s.b),
                                  .sum = map.floats(s.dw)});
}

}  // namespace

void describe(Program& program, const SingleOp& op) {
  std::visit([&](const auto& s) { describe_single(program, s); }, op);
}

void add_prelu(Program& program, const kernels::Prelu<gpu::Images>& prelu) {
  program.add_kernel(gpu::prelu, prelu,
                     program.reduction(gpu::prelu_partial_bytes(prelu, program.sm_count)));
}

void add_group_norm(Program& program, const kernels::GroupNorm<gpu::Images>& norm) {
  program.add_kernel(gpu::group_norm_sums, norm,
                     program.reduction(gpu::image_partial_bytes(norm.images, program.sm_count)));
  program.add_kernel(gpu::group_norm_finish, norm);
  program.add_kernel(gpu::group_norm_write, norm);
}

gpu::Pool declare_pool(Program& program, const op::PoolWindow& window, TensorId x, TensorId y,
                       TensorId forward_y) {
  return {.window = kernel_window(window),
          .in = program.images(x),
          .out = program.images(y),
          .x = program.view(x),
          .y = program.view(y),
          .argmax = program.map.argmax(window, forward_y)};
}

void describe(Program& program, const PoolGradientChain& chain) {
  const op::PoolGradient& s = *chain.pool;
  const gpu::View dy =
      chain.activate != nullptr ? describe_pooled_slope(program, chain) : program.view(s.dy);
  program.add_kernel(gpu::pool_backward, gpu::Pool{.window = kernel_window(s.window),
                                                   .in = program.images(s.dx),
                                                   .out = program.images(s.dy),
                                                   .x = program.view(chain.result()),
                                                   .y = dy,
                                                   .argmax = program.map.argmax(s.window, s.y),
                                                   .addend = program.view(chain.folded.addend)});
}

}  // namespace cnnbench::cuda
