#include <omp.h>

#include <cmath>

#include "backend/cpu/program.h"
#include "backend/kernel_settings.h"
#include "backend/shared_ops.h"
#include "data/image_set.h"

// This file describes the ops that are neither convolutions nor batch norm chains.
namespace cnnbench::cpu {
namespace {

using cnnbench::describe_single;

// The caller declares the use of `y`.
void add_copy(Program& program, TensorId y, const ChannelRange& range) {
  MemoryMap& map = program.map;
  program.add_kernel(program.kernels.copy_channels,
                     {.in = program.images(range.x == kNoTensor ? y : range.x),
                      .out = program.images(y),
                      .x = map.read(range.x),
                      .y = map.at(map.find(y)),
                      .first = range.first,
                      .end = range.end,
                      .offset = range.offset});
}

kernels::cpu::Dropout dropout_arguments(Program& program, const op::Dropout& s) {
  MemoryMap& map = program.map;
  return {.images = program.images(s.mask),
          .x = map.read(s.x),
          .mask = map.write(s.mask),
          .y = map.write(s.y),
          .rate = static_cast<float>(s.rate),
          .first_element = s.first_element};
}

void add_draw(Program& program, decltype(kernels::cpu::Kernels::draw_mask) draw,
              const kernels::cpu::Dropout& arguments, uint64_t key) {
  program.add([=](StepState& state) { draw(arguments, key, state.number); });
}

float update_rate(const Training& training, int64_t step) {
  double rate = training.rate_at(step);
  if (training.optimizer.method == UpdateMethod::kAdam) {
    const OptimizerSettings& settings = training.optimizer.settings;
    const int64_t update = step - training.start.skipped_steps + 1;
    rate *= std::sqrt(1 - std::pow(settings.adam_beta2, update)) /
            (1 - std::pow(settings.adam_beta1, update));
  }
  return static_cast<float>(rate);
}

void describe_single(Program& program, const op::Pool& s) {
  program.add_kernel(program.kernels.pool_forward, declare_pool(program, s.window, s.x, s.y, s.y));
}

void describe_single(Program& program, const op::Gather& s) {
  program.map.tensor(s.y);
  for (const ChannelRange& range :
       channel_ranges(program.plan, s, program.map.storage(s.y).padded.c)) {
    add_copy(program, s.y, range);
  }
}

void describe_single(Program& program, const op::Dropout& s) {
  const kernels::cpu::Dropout arguments = dropout_arguments(program, s);
  add_draw(program, program.kernels.draw_mask, arguments, s.key);
  program.add_kernel(program.kernels.dropout, arguments);
}

void describe_single(Program& program, const op::DropoutGradient& s) {
  program.add_kernel(
      program.kernels.dropout,
      dropout_arguments(program, {.x = s.dy, .mask = s.mask, .y = s.dx, .rate = s.rate}));
}

void describe_single(Program& program, const op::DrawPaths& s) {
  const op::Dropout paths{kNoTensor, s.mask, kNoTensor, s.rate, s.key, s.first_image};
  add_draw(program, program.kernels.draw_paths, dropout_arguments(program, paths), s.key);
}

void describe_single(Program& program, const op::GateGradient& s) {
  MemoryMap& map = program.map;
  program.add_kernel(program.kernels.image_dots, {.images = program.images(s.x),
                                                  .a = map.read(s.dy),
                                                  .b = map.read(s.x),
                                                  .y = map.write(s.dgate)});
}

void describe_single(Program& program, const op::LayerNorm& s) {
  MemoryMap& map = program.map;
  program.add_kernel(program.kernels.layer_norm, {.images = program.images(s.x),
                                                  .epsilon = static_cast<float>(s.epsilon),
                                                  .x = map.read(s.x),
                                                  .gamma = map.floats(s.gamma),
                                                  .beta = map.floats(s.beta),
                                                  .result = map.write(s.y)});
}

void describe_single(Program& program, const op::LayerNormGradient& s) {
  MemoryMap& map = program.map;
  const int64_t parts = omp_get_max_threads();
  program.add_kernel(program.kernels.layer_norm_gradient,
                     {.images = program.images(s.x),
                      .epsilon = static_cast<float>(s.epsilon),
                      .x = map.read(s.x),
                      .gamma = map.floats(s.gamma),
                      .result = map.write(s.dx),
                      .dy = map.read(s.dy),
                      .dgamma = map.floats(s.dgamma),
                      .dbeta = map.floats(s.dbeta),
                      .parts = parts,
                      .partials = map.at(map.workspace(2 * parts * map.storage(s.gamma).bytes()))});
}

void describe_single(Program& program, const op::LrnGradient& s) {
  MemoryMap& map = program.map;
  program.add_kernel(program.kernels.lrn, {.images = program.images(s.x),
                                           .rule = kernel_rule(s.rule),
                                           .x = map.read(s.x),
                                           .dy = map.read(s.dy),
                                           .result = map.write(s.dx)});
}

void describe_single(Program& program, const op::Lrn& s) {
  describe_single(program, op::LrnGradient{.rule = s.rule, .dy = kNoTensor, .x = s.x, .dx = s.y});
}

void describe_single(Program& program, const op::Loss& s) {
  MemoryMap& map = program.map;
  program.add_kernel(program.kernels.loss, {.images = program.images(s.logits),
                                            .logits = map.read(s.logits),
                                            .labels = map.labels(s.labels),
                                            .dlogits = map.write(s.dlogits),
                                            .loss = map.floats(s.loss),
                                            .accuracy = map.floats(s.accuracy),
                                            .earlier = map.floats(s.earlier)});
}

// The kernel reads the data set or the streamed batch in place, with no copy in the arena.
void describe_single(Program& program, const op::LoadBatch& s) {
  MemoryMap& map = program.map;
  const ImageSet* set = program.plan.training.input.images.get();
  const kernels::cpu::LoadBatch arguments{
      .set = set != nullptr
                 ? kernel_images(program.plan.training, set->bytes.data(), set->labels.data())
                 : kernel_stream(program.plan, nullptr, 1),
      .key = s.key,
      .images = program.images(s.input),
      .block_channels = static_cast<int>(map.storage(s.input).c_block),
      .input = map.write(s.input),
      .labels = map.labels(s.labels)};
  program.add([arguments, kernel = program.kernels.load_batch](StepState& state) {
    kernels::cpu::LoadBatch now = arguments;
    now.set.bytes = state.batch != nullptr ? state.batch : arguments.set.bytes;
    kernel(now, state.number);
  });
}

void describe_single(Program& program, const op::SquaredError& s) {
  MemoryMap& map = program.map;
  program.add_kernel(program.kernels.squared_error, {.images = program.images(s.y),
                                                     .y = map.read(s.y),
                                                     .target = map.read(s.target),
                                                     .dy = map.write(s.dy),
                                                     .loss = map.floats(s.loss),
                                                     .earlier = map.floats(s.earlier)});
}

void describe_single(Program& program, const op::TiedGradient& s) {
  MemoryMap& map = program.map;
  program.add_kernel(program.kernels.add_floats, {.count = map.storage(s.dw).padded.size(),
                                                  .a = map.floats(s.a),
                                                  .b = map.floats(s.b),
                                                  .sum = map.floats(s.dw)});
}

}  // namespace

void describe(Program& program, const SingleOp& op) {
  std::visit([&](const auto& s) { describe_single(program, s); }, op);
}

kernels::cpu::Pool declare_pool(Program& program, const op::PoolWindow& window, TensorId x,
                                TensorId y, TensorId forward_y, float* planes) {
  MemoryMap& map = program.map;
  return {.window = kernel_window(window),
          .in = program.images(x),
          .out = program.images(y),
          .x = map.write(x),
          .y = map.write(y),
          .argmax = map.argmax(window, forward_y),
          .planes = planes};
}

float* gradient_planes(Program& program, TensorId dx_id) {
  MemoryMap& map = program.map;
  const Storage& dx = map.storage(dx_id);
  const size_t bytes = dx.dims.pixels() * dx.c_block * sizeof(float);
  return map.at<float>(
      map.workspace(dx.type == DataType::kFloat ? 0 : omp_get_max_threads() * bytes));
}

void describe(Program& program, const PoolGradientChain& chain) {
  const op::PoolGradient* s = chain.pool;
  program.add_kernel(
      program.kernels.pool_backward,
      declare_pool(program, s->window, s->dx, s->dy, s->y, gradient_planes(program, s->dx)));
}

void clear_channels(Program& program, TensorId y, int64_t first, int64_t end) {
  if (first < end) {
    add_copy(program, y, {kNoTensor, static_cast<int>(first), static_cast<int>(end), 0});
  }
}

void describe(Program& program, const Updates& updates) {
  const Training& training = program.plan.training;
  MemoryMap& map = program.map;
  for (const op::Update& s : updates.ops) {
    kernels::cpu::Update arguments{.rule = kernel_rule(training.optimizer),
                                   .count = map.storage(s.parameter).padded.size(),
                                   .weights = map.floats(s.parameter, 2),
                                   .gradients = map.floats(s.gradient),
                                   .first_moments = map.floats(s.first_moment, 2),
                                   .second_moments = map.floats(s.second_moment, 2)};
    arguments.rule.weight_decay = s.decays ? arguments.rule.weight_decay : 0;
    program.add([arguments, &training, kernel = program.kernels.update](StepState& state) {
      const double squares = kernel(arguments, update_rate(training, state.number));
      state.decay_loss += arguments.rule.weight_decay * squares / 2;
    });
  }
}

}  // namespace cnnbench::cpu
