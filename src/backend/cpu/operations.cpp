#include <omp.h>

#include <cmath>

#include "backend/cpu/program.h"
#include "backend/kernel_settings.h"

namespace cnnbench::cpu {
namespace {

// The caller declares the use of `y`.
void add_copy(Program& program, TensorId y_id, const ChannelRange& range) {
  const kernels::cpu::Images out = program.images(y_id);
  program.add_kernel(
      program.kernels.copy_channels,
      [=, in = range.x == kNoTensor ? out : program.images(range.x),
       x = program.map.tensor(range.x), y = program.map.find(y_id)](const Arena& arena) {
        return kernels::cpu::CopyChannels{in,          out,       arena.at(x), arena.at(y),
                                          range.first, range.end, range.offset};
      });
}

auto dropout_arguments(Program& program, TensorId x_id, TensorId mask_id, TensorId y_id,
                       double rate) {
  MemoryMap& map = program.map;
  return [=, images = program.images(x_id), x = map.tensor(x_id), mask = map.tensor(mask_id),
          y = map.tensor(y_id)](const Arena& arena) {
    return kernels::cpu::Dropout{images, arena.at(x), arena.at(mask), arena.at(y),
                                 static_cast<float>(rate)};
  };
}

void add_lrn(Program& program, const layer::Lrn& rule, TensorId x_id, TensorId dy_id,
             TensorId result_id) {
  MemoryMap& map = program.map;
  program.add_kernel(program.kernels.lrn,
                     [=, images = program.images(x_id), x = map.tensor(x_id),
                      dy = map.tensor(dy_id), result = map.tensor(result_id)](const Arena& arena) {
                       return kernels::cpu::Lrn{images, kernel_rule(rule), arena.at(x),
                                                arena.at(dy), arena.at(result)};
                     });
}

float update_rate(const Training& training, int64_t step) {
  double rate = training.rate_at(step);
  if (training.optimizer == Optimizer::kAdam) {
    rate *= std::sqrt(1 - std::pow(training.adam_beta2, step + 1)) /
            (1 - std::pow(training.adam_beta1, step + 1));
  }
  return static_cast<float>(rate);
}

}  // namespace

std::function<kernels::cpu::Pool(const Arena&)> declare_pool(Program& program,
                                                             const step::PoolWindow& window,
                                                             TensorId x_id, TensorId y_id,
                                                             TensorId forward_y, Buffer planes) {
  MemoryMap& map = program.map;
  return [=, in = program.images(x_id), out = program.images(y_id), x = map.tensor(x_id),
          y = map.tensor(y_id), argmax = map.argmax(window, forward_y)](const Arena& arena) {
    return kernels::cpu::Pool{
        kernel_window(window),  in, out, arena.at(x), arena.at(y), arena.at<uint8_t>(argmax),
        arena.at<float>(planes)};
  };
}

Buffer gradient_planes(Program& program, TensorId dx_id) {
  const Storage& dx = program.map.storage(dx_id);
  const size_t bytes = dx.dims.pixels() * dx.c_block * sizeof(float);
  return program.map.workspace(dx.type == DataType::kFloat ? 0 : omp_get_max_threads() * bytes);
}

void describe(Program& program, const step::Pool* s) {
  program.add_kernel(program.kernels.pool_forward,
                     declare_pool(program, s->window, s->x, s->y, s->y));
}

void describe(Program& program, const PoolGradientChain& chain) {
  const step::PoolGradient* s = chain.pool;
  program.add_kernel(
      program.kernels.pool_backward,
      declare_pool(program, s->window, s->dx, s->dy, s->y, gradient_planes(program, s->dx)));
}

void clear_channels(Program& program, TensorId y, int64_t first, int64_t end) {
  if (first < end) {
    add_copy(program, y, {kNoTensor, static_cast<int>(first), static_cast<int>(end), 0});
  }
}

void describe(Program& program, const step::Gather* s) {
  program.map.tensor(s->y);
  for (const ChannelRange& range :
       channel_ranges(program.plan, *s, program.map.storage(s->y).padded.c)) {
    add_copy(program, s->y, range);
  }
}

void describe(Program& program, const step::Dropout* s) {
  const auto arguments = dropout_arguments(program, s->x, s->mask, s->y, s->rate);
  program.add([=, draw = program.kernels.draw_mask](const Arena& arena) -> Launch {
    kernels::cpu::Dropout bound = arguments(arena);
    bound.first_element = s->first_element;
    return [=](StepState& state) { draw(bound, s->key, state.number); };
  });
  program.add_kernel(program.kernels.dropout, arguments);
}

void describe(Program& program, const step::DropoutGradient* s) {
  program.add_kernel(program.kernels.dropout,
                     dropout_arguments(program, s->dy, s->mask, s->dx, s->rate));
}

void describe(Program& program, const step::Lrn* s) {
  add_lrn(program, s->rule, s->x, kNoTensor, s->y);
}

void describe(Program& program, const step::LrnGradient* s) {
  add_lrn(program, s->rule, s->x, s->dy, s->dx);
}

void describe(Program& program, const step::Loss* s) {
  MemoryMap& map = program.map;
  program.add_kernel(
      program.kernels.loss,
      [images = program.images(s->logits), logits = map.tensor(s->logits),
       labels = map.tensor(s->labels), dlogits = map.tensor(s->dlogits), loss = map.tensor(s->loss),
       accuracy = map.tensor(s->accuracy)](const Arena& arena) {
        return kernels::cpu::Loss{images,
                                  arena.at(logits),
                                  arena.at<int32_t>(labels),
                                  arena.at(dlogits),
                                  arena.at<float>(loss),
                                  arena.at<float>(accuracy)};
      });
}

// The data set is read where it lies.
void describe(Program& program, const step::LoadBatch* s) {
  MemoryMap& map = program.map;
  program.add([=, kernel = program.kernels.load_batch, &training = program.plan.training,
               images = program.images(s->input), block = map.storage(s->input).c_block,
               input = map.tensor(s->input),
               labels = map.tensor(s->labels)](const Arena& arena) -> Launch {
    const kernels::cpu::LoadBatch arguments{
        kernel_images(training, training.images->bytes.data(), training.images->labels.data()),
        s->key,
        images,
        static_cast<int>(block),
        arena.at(input),
        arena.at<int32_t>(labels)};
    return [=](StepState& state) { kernel(arguments, state.number); };
  });
}

void describe(Program& program, const step::SquaredError* s) {
  MemoryMap& map = program.map;
  program.add_kernel(
      program.kernels.squared_error,
      [images = program.images(s->y), y = map.tensor(s->y), target = map.tensor(s->target),
       dy = map.tensor(s->dy), loss = map.tensor(s->loss)](const Arena& arena) {
        return kernels::cpu::SquaredError{images, arena.at(y), arena.at(target), arena.at(dy),
                                          arena.at<float>(loss)};
      });
}

void describe(Program& program, const step::TiedGradient* s) {
  MemoryMap& map = program.map;
  program.add_kernel(program.kernels.add_floats,
                     [count = map.storage(s->dw).padded.size(), a = map.tensor(s->a),
                      b = map.tensor(s->b), dw = map.tensor(s->dw)](const Arena& arena) {
                       return kernels::cpu::AddFloats{count, arena.at<float>(a), arena.at<float>(b),
                                                      arena.at<float>(dw)};
                     });
}

void describe(Program& program, const Updates& updates) {
  const Training& training = program.plan.training;
  MemoryMap& map = program.map;
  for (const step::Update& s : updates.steps) {
    kernels::UpdateRule rule = kernel_rule(training);
    rule.weight_decay = s.decays ? rule.weight_decay : 0;
    program.add([=, &training, kernel = program.kernels.update,
                 count = map.storage(s.parameter).padded.size(), weights = map.changed(s.parameter),
                 gradients = map.tensor(s.gradient), first = map.changed(s.first_moment),
                 second = map.changed(s.second_moment)](const Arena& arena) -> Launch {
      const kernels::cpu::Update arguments{rule,
                                           count,
                                           arena.at<float>(weights),
                                           arena.at<float>(gradients),
                                           arena.at<float>(first),
                                           arena.at<float>(second)};
      return [=, &training](StepState& state) {
        const double squares = kernel(arguments, update_rate(training, state.number));
        state.decay_loss += rule.weight_decay * squares / 2;
      };
    });
  }
}

}  // namespace cnnbench::cpu
