#include "backend/cuda/program.h"
#include "backend/kernel_settings.h"
#include "backend/norm_buffers.h"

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

auto declare_persistent_reduction(Program& program) {
  if (!program.persistent_partials) {
    program.persistent_partials =
        program.map.fixture("the partial sums of persistent batch norm",
                            gpu::persistent_partial_bytes(program.multiprocessors));
  }
  return [partials = program.persistent_partials, tickets = program.tickets](const Arena& arena) {
    return gpu::Reduction{arena.at(partials), arena.at<unsigned>(tickets)};
  };
}

void name_kernels(Program& program, const EngineChooser::NormChoice& choice) {
  std::string& engine = program.map.operation().engine;
  if (choice.persistent) {
    engine += choice.persistent->cooperative ? ", persistent and cooperative" : ", persistent";
  } else if (choice.blocks_per_sm > 1) {
    engine += fmt::format(", {} blocks per SM", choice.blocks_per_sm);
  }
}

// A ReLU's slope comes from its gate where our own kernel made one, and otherwise from its output.
auto declare_source(Program& program, const BackwardChain& chain) {
  MemoryMap& map = program.map;
  const TensorId y_id = chain.activate != nullptr ? chain.activate->y : kNoTensor;
  const bool has_gate = y_id != kNoTensor && map.find(y_id, Companion::kGate);
  return [dy = program.operand(chain.dy), second_dy = program.operand(chain.second_dy),
          function = kernel_function(chain.activate),
          gate = has_gate ? map.companion(y_id, Companion::kGate, 0) : Buffer{},
          y = program.operand(has_gate ? kNoTensor : y_id)](const Arena& arena) {
    return gpu::GatedGradient{dy.in(arena), second_dy.in(arena), function, arena.at<uint8_t>(gate),
                              y.in(arena)};
  };
}

auto declare_forward(Program& program, const ForwardChain& chain) {
  MemoryMap& map = program.map;
  const gpu::Images images = program.layout.images(chain.x);
  const bool keeps_gate = chain.activate != nullptr && !program.plan.training.forward_only &&
                          chain.activate->function != Activation::kSigmoid;
  return [images, function = kernel_function(chain.activate), x = program.operand(chain.x),
          residual = program.operand(chain.residual), y = program.operand(chain.y),
          gate = keeps_gate ? map.companion(chain.y, Companion::kGate, gpu::gate_bytes(images))
                            : Buffer{},
          norm = declare_norm(map, chain.normalize, chain.bias),
          residual_norm = declare_norm(map, chain.normalize_residual)](const Arena& arena) {
    return gpu::ForwardChain{images,
                             x.in(arena),
                             residual.in(arena),
                             y.in(arena),
                             function,
                             arena.at<uint8_t>(gate),
                             norm.in(arena),
                             residual_norm.in(arena)};
  };
}

auto declare_backward(Program& program, const BackwardChain& chain) {
  MemoryMap& map = program.map;
  return [images = program.layout.images(chain.dy),
          g = map.tensor(chain.g_is_read_later ? chain.g : kNoTensor),
          x = program.operand(input_of(chain.normalize)),
          second_x = program.operand(input_of(chain.second_normalize)),
          first = declare_norm_gradient(map, chain.normalize, chain.bias, chain.folded),
          second = declare_norm_gradient(map, chain.second_normalize),
          addend = program.operand(chain.folded.addend)](const Arena& arena,
                                                         const gpu::GatedGradient& source) {
    return gpu::BackwardChain{images,
                              source,
                              arena.at(g),
                              {x.in(arena), second_x.in(arena)},
                              {first.in(arena), second.in(arena)},
                              addend.in(arena)};
  };
}

void describe_norm_pool(Program& program, const ForwardChain& chain) {
  program.add_kernel([pool = declare_pool(program, chain.pool->window, chain.x, chain.y,
                                          chain.pool->y),
                      norm = declare_norm(program.map, chain.normalize),
                      function = kernel_function(chain.activate),
                      selected = program.map.selected_inputs(chain.pool->y)](const Arena& arena,
                                                                             gpu::Queue queue) {
    return gpu::norm_pool_forward(pool(arena), norm.in(arena), function, arena.at(selected), queue);
  });
}

// The sums are taken at the pool's output size, since the gradient is zero away from the maxima.
void describe_norm_pool(Program& program, const BackwardChain& chain) {
  MemoryMap& map = program.map;
  const step::PoolGradient& pool = *chain.pool;
  const gpu::Images images = program.layout.images(chain.dy);
  const NormGradientBuffers gradient = declare_norm_gradient(map, chain.normalize);
  program.add_kernel(
      [=, source = declare_source(program, chain), g = map.tensor(chain.g),
       selected = map.selected_inputs(pool.y),
       reduction = declare_reduction(program, images)](const Arena& arena, gpu::Queue queue) {
        return gpu::backward_sums(
            {images, source(arena), arena.at(g), {arena.at(selected)}, {gradient.in(arena)}},
            reduction(arena), queue);
      });
  if (gradient.dx) {
    program.add_kernel(
        [=, arguments = declare_pool(program, pool.window, chain.normalize->x, chain.g, pool.y)](
            const Arena& arena, gpu::Queue queue) {
          return gpu::norm_pool_backward(arguments(arena), gradient.in(arena), queue);
        });
  }
}

// Only a batch norm that takes both its statistics and its outputs here can be persistent.
EngineChooser::NormChoice choose_launches(const Program& program, const ForwardChain& chain) {
  if ((chain.statistics == nullptr && chain.normalize == nullptr) ||
      program.plan.training.forward_only ||
      (chain.pool != nullptr && chain.statistics == nullptr)) {
    return {};
  }
  EngineChooser::NormChoice choice =
      program.choose_norm(chain.x, false, chain.residual != kNoTensor);
  if (chain.statistics == nullptr || chain.normalize == nullptr || chain.pool != nullptr) {
    choice.persistent.reset();
  }
  return choice;
}

}  // namespace

void describe(Program& program, const ConvolutionChain& chain, const Engine& engine) {
  MemoryMap& map = program.map;
  const step::Convolution& s = *chain.convolution;
  const size_t sum_bytes =
      chain.statistics != nullptr ? map.storage(chain.statistics->mean).bytes() : 0;
  if (chain.folded) {
    map.lodge(chain.folded.sum, {chain.folded.addend});
    map.tensor(chain.folded.addend);
  }
  const Buffer x = map.tensor(chain.folded.sum_or(s.x));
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
    // A frozen step compares its statistics with those of the step before.
    map.keep_between_steps(chain.statistics->mean);
    map.keep_between_steps(chain.statistics->variance);
    program.add_kernel([=, images = program.layout.images(s.y),
                        moments = declare_moments(program, *chain.statistics)](const Arena& arena,
                                                                               gpu::Queue queue) {
      return gpu::statistics_from_sums(images, arena.at<float>(sums), arena.at<float>(squares),
                                       moments(arena), queue);
    });
  }
}

void describe(Program& program, const ForwardChain& chain) {
  const gpu::Images images = program.layout.images(chain.x);
  const EngineChooser::NormChoice choice = choose_launches(program, chain);
  name_kernels(program, choice);
  if (choice.persistent) {
    program.add_kernel(
        [groups = *choice.persistent, arguments = declare_forward(program, chain),
         moments = declare_moments(program, *chain.statistics),
         reduction = declare_persistent_reduction(program)](const Arena& arena, gpu::Queue queue) {
          return gpu::persistent_forward(arguments(arena), moments(arena), groups, reduction(arena),
                                         queue);
        });
    return;
  }
  if (chain.statistics != nullptr) {
    program.add_kernel(
        [=, x = program.operand(chain.x), moments = declare_moments(program, *chain.statistics),
         reduction = declare_reduction(program, images)](const Arena& arena, gpu::Queue queue) {
          return gpu::statistics(images, x.in(arena), moments(arena), reduction(arena), queue);
        },
        choice.blocks_per_sm);
  }
  if (chain.pool != nullptr) {
    describe_norm_pool(program, chain);
  } else if (chain.y != kNoTensor) {
    program.add_kernel(
        [arguments = declare_forward(program, chain)](const Arena& arena, gpu::Queue queue) {
          return gpu::forward_chain(arguments(arena), queue);
        },
        choice.blocks_per_sm);
  }
}

void describe(Program& program, const BackwardChain& chain) {
  if (chain.pool != nullptr) {
    describe_norm_pool(program, chain);
    return;
  }
  const gpu::Images images = program.layout.images(chain.dy);
  const auto arguments = declare_backward(program, chain);
  const auto source = declare_source(program, chain);
  const bool has_dx = chain.normalize != nullptr && chain.normalize->dx != kNoTensor;
  const int norms = chain.second_normalize != nullptr ? 2 : 1;
  const EngineChooser::NormChoice choice =
      has_dx ? program.choose_norm(chain.dy, true, chain.g_is_read_later || norms == 2, norms)
             : EngineChooser::NormChoice{};
  name_kernels(program, choice);
  if (choice.persistent) {
    program.add_kernel([=, reduction = declare_persistent_reduction(program)](const Arena& arena,
                                                                              gpu::Queue queue) {
      return gpu::persistent_backward(arguments(arena, source(arena)), *choice.persistent,
                                      reduction(arena), queue);
    });
    return;
  }
  program.add_kernel(
      [=, reduction = declare_reduction(program, images)](const Arena& arena, gpu::Queue queue) {
        return gpu::backward_sums(arguments(arena, source(arena)), reduction(arena), queue);
      },
      choice.blocks_per_sm);
  if (!has_dx) {
    return;
  }
  // The second pass reads each x again, and g where the first has stored it.
  program.map.tensor(input_of(chain.normalize));
  program.map.tensor(input_of(chain.second_normalize));
  program.add_kernel(
      [=, again = declare_source(program,
                                 chain.g_is_read_later ? BackwardChain{.dy = chain.g} : chain)](
          const Arena& arena, gpu::Queue queue) {
        return gpu::backward_normalize(arguments(arena, again(arena)), queue);
      },
      choice.blocks_per_sm);
}

Operand describe_pooled_slope(Program& program, const PoolGradientChain& chain) {
  MemoryMap& map = program.map;
  const step::PoolGradient& pool = *chain.pool;
  const gpu::Images images = program.layout.images(pool.dy);
  const size_t bytes = map.storage(pool.dy).bytes();
  const Buffer g = map.workspace(bytes);
  map.operation().bytes += 2 * bytes;
  program.add_kernel(
      [=, function = kernel_function(chain.activate), dy = program.operand(pool.dy),
       y = program.operand(pool.y),
       dbias = map.tensor(chain.bias != nullptr ? chain.bias->dbias : kNoTensor),
       reduction = declare_reduction(program, images)](const Arena& arena, gpu::Queue queue) {
        return gpu::backward_sums(
            {.images = images,
             .source = {.dy = dy.in(arena), .function = function, .y = y.in(arena)},
             .g = arena.at(g),
             .norms = {{.dshift = arena.at<float>(dbias)}}},
            reduction(arena), queue);
      });
  return {g};
}

}  // namespace cnnbench::cuda
