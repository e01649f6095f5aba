#include "backend/cuda/program.h"
#include "backend/kernel_settings.h"

namespace cnnbench::cuda {
namespace {

// A parameter as the libraries read it: in the type of the activations.
Buffer narrow_parameter(Program& program, TensorId id) {
  const Storage narrow = program.map.storage(id).as(stored_type(program.plan.training.precision));
  return narrow == program.map.storage(id)
             ? program.map.tensor(id)
             : program.map.companion(id, Companion::kNarrowCopy, narrow.bytes());
}

auto declare_moments(Program& program, const step::Statistics& s) {
  MemoryMap& map = program.map;
  return [mean = map.tensor(s.mean), variance = map.tensor(s.variance),
          running_mean = map.changed(s.running_mean),
          running_variance = map.changed(s.running_variance), decay = s.decay,
          control = program.control](const Arena& arena) {
    return gpu::Moments{arena.at<float>(mean),          arena.at<float>(variance),
                        arena.at<float>(running_mean),  arena.at<float>(running_variance),
                        static_cast<float>(decay),      static_cast<float>(1 - decay),
                        arena.at<gpu::Control>(control)};
  };
}

auto declare_reduction(Program& program, const gpu::Images& images) {
  return [partials = program.map.workspace(gpu::partial_bytes(images, program.multiprocessors)),
          tickets = program.tickets](const Arena& arena) {
    return gpu::Reduction{arena.at(partials), arena.at<unsigned>(tickets)};
  };
}

// A ReLU's slope comes from its gate where our own kernel made one, and otherwise from its output.
auto declare_source(Program& program, const BackwardChain& chain) {
  MemoryMap& map = program.map;
  const TensorId y_id = chain.activate != nullptr ? chain.activate->y : kNoTensor;
  const bool has_gate = y_id != kNoTensor && map.find(y_id, Companion::kGate);
  return [dy = map.tensor(chain.dy), second_dy = map.tensor(chain.second_dy),
          function = kernel_function(chain.activate),
          gate = has_gate ? map.companion(y_id, Companion::kGate, 0) : Buffer{},
          y = map.tensor(has_gate ? kNoTensor : y_id)](const Arena& arena) {
    return gpu::GatedGradient{arena.at(dy), arena.at(second_dy), function, arena.at<uint8_t>(gate),
                              arena.at(y)};
  };
}

}  // namespace

void describe(Program& program, const ConvolutionChain& chain, const Engine& engine) {
  MemoryMap& map = program.map;
  const step::Convolution& s = *chain.convolution;
  const size_t sum_bytes =
      chain.statistics != nullptr ? map.storage(chain.statistics->mean).bytes() : 0;
  const Buffer x = map.tensor(s.x);
  const Buffer w = narrow_parameter(program, s.w);
  const Buffer y = map.tensor(s.pass == Pass::kForward ? chain.result() : s.y);
  const Buffer bias =
      chain.bias != nullptr ? narrow_parameter(program, chain.bias->bias) : Buffer{};
  const Buffer sums = map.workspace(sum_bytes);
  const Buffer squares = map.workspace(sum_bytes);
  const Buffer workspace = map.workspace(engine.workspace_bytes);
  map.operation().engine = engine.name;
  program.add([=](const Bound& bound, const Lane& lane) {
    const Arena& arena = bound.arena;
    engine.run({arena.at(x), arena.at(w), arena.at(y), arena.at(bias), arena.at<float>(sums),
                arena.at<float>(squares), arena.at(workspace)},
               lane);
  });
  if (chain.statistics != nullptr) {
    program.add_kernel([=, images = program.layout.images(s.y),
                        moments = declare_moments(program, *chain.statistics)](const Arena& arena,
                                                                               gpu::Queue queue) {
      return gpu::statistics_from_sums(images, arena.at<float>(sums), arena.at<float>(squares),
                                       moments(arena), queue);
    });
  }
}

void describe(Program& program, const ForwardChain& chain) {
  MemoryMap& map = program.map;
  const gpu::Images images = program.layout.images(chain.x);
  if (chain.statistics != nullptr) {
    program.add_kernel(
        [=, x = map.tensor(chain.x), moments = declare_moments(program, *chain.statistics),
         reduction = declare_reduction(program, images)](const Arena& arena, gpu::Queue queue) {
          return gpu::statistics(images, arena.at(x), moments(arena), reduction(arena), queue);
        });
  }
  if (chain.y == kNoTensor) {
    return;
  }
  const ChannelTensors channel = channel_tensors(chain);
  const bool keeps_gate = chain.activate != nullptr && !program.plan.training.forward_only &&
                          chain.activate->function != Activation::kSigmoid;
  const Buffer x = map.tensor(chain.x);
  const Buffer residual = map.tensor(chain.residual);
  const Buffer y = map.tensor(chain.y);
  const Buffer gate =
      keeps_gate ? map.companion(chain.y, Companion::kGate, gpu::gate_bytes(images)) : Buffer{};
  const Buffer mean = map.tensor(channel.mean);
  const Buffer variance = map.tensor(channel.variance);
  const Buffer gamma = map.tensor(channel.gamma);
  const Buffer shift = map.tensor(channel.shift);
  program.add_kernel([=](const Arena& arena, gpu::Queue queue) {
    return gpu::forward_chain({.images = images,
                               .x = arena.at(x),
                               .residual = arena.at(residual),
                               .y = arena.at(y),
                               .function = kernel_function(chain.activate),
                               .gate = arena.at<uint8_t>(gate),
                               .mean = arena.at<float>(mean),
                               .variance = arena.at<float>(variance),
                               .gamma = arena.at<float>(gamma),
                               .shift = arena.at<float>(shift),
                               .epsilon = channel.epsilon},
                              queue);
  });
}

void describe(Program& program, const BackwardChain& chain) {
  MemoryMap& map = program.map;
  const gpu::Images images = program.layout.images(chain.dy);
  const step::NormalizeGradient norm = normalize_gradient(chain);
  const Buffer g = map.tensor(chain.g_is_read_later ? chain.g : kNoTensor);
  const Buffer dshift = map.tensor(norm.dbeta);
  const Buffer x = map.tensor(norm.x);
  const Buffer mean = map.tensor(norm.mean);
  const Buffer variance = map.tensor(norm.variance);
  const Buffer gamma = map.tensor(norm.gamma);
  const Buffer dgamma =
      gamma || !x ? map.tensor(norm.dgamma) : map.workspace(map.storage(norm.dbeta).bytes());
  const Buffer dx = map.tensor(norm.dx);
  const auto arguments = [=](const Arena& arena, const gpu::GatedGradient& source) {
    return gpu::BackwardChain{.images = images,
                              .source = source,
                              .g = arena.at(g),
                              .dshift = arena.at<float>(dshift),
                              .x = arena.at(x),
                              .mean = arena.at<float>(mean),
                              .variance = arena.at<float>(variance),
                              .gamma = arena.at<float>(gamma),
                              .epsilon = static_cast<float>(norm.epsilon),
                              .dgamma = arena.at<float>(dgamma),
                              .dx = arena.at(dx)};
  };
  program.add_kernel(
      [=, source = declare_source(program, chain), reduction = declare_reduction(program, images)](
          const Arena& arena, gpu::Queue queue) {
        return gpu::backward_sums(arguments(arena, source(arena)), reduction(arena), queue);
      });
  if (!dx) {
    return;
  }
  // The second pass reads x again, and g where the first has stored it.
  map.tensor(norm.x);
  program.add_kernel(
      [=, source = declare_source(program, g ? BackwardChain{.dy = chain.g} : chain)](
          const Arena& arena, gpu::Queue queue) {
        return gpu::backward_normalize(arguments(arena, source(arena)), queue);
      });
}

}  // namespace cnnbench::cuda
