#include "backend/cpu/program.h"
#include "backend/kernel_settings.h"
#include "backend/norm_buffers.h"

// The forward and backward chains: a batch norm or a bias, with what is fused to it.
namespace cnnbench::cpu {
namespace {

auto declare_moments(MemoryMap& map, const step::Statistics* statistics) {
  const step::Statistics s =
      statistics != nullptr ? *statistics : step::Statistics{kNoTensor, kNoTensor, kNoTensor,
                                                             kNoTensor, kNoTensor, 0};
  return [mean = map.tensor(s.mean), variance = map.tensor(s.variance),
          running_mean = map.tensor(s.running_mean),
          running_variance = map.tensor(s.running_variance), decay = s.decay](const Arena& arena) {
    return kernels::cpu::Statistics{arena.at<float>(mean), arena.at<float>(variance),
                                    arena.at<float>(running_mean),
                                    arena.at<float>(running_variance), decay};
  };
}

void describe_norm_pool(Program& program, const ForwardChain& chain) {
  MemoryMap& map = program.map;
  if (chain.statistics != nullptr) {
    describe(program, ForwardChain{.statistics = chain.statistics, .x = chain.x});
  }
  program.add_kernel(
      program.kernels.norm_pool_forward,
      [pool = declare_pool(program, chain.pool->window, chain.x, chain.y, chain.pool->y),
       norm = declare_norm(map, chain.normalize), function = kernel_function(chain.activate),
       selected = map.selected_inputs(chain.pool->y)](const Arena& arena) {
        return kernels::cpu::NormPool{pool(arena), norm.in(arena), function, arena.at(selected)};
      });
}

// The sums are taken at the pool's output size, since the gradient is zero away from the maxima.
void describe_norm_pool(Program& program, const BackwardChain& chain) {
  MemoryMap& map = program.map;
  const step::PoolGradient& pool = *chain.pool;
  const NormGradientBuffers gradient = declare_norm_gradient(map, chain.normalize);
  program.add_kernel(
      program.kernels.backward_chain,
      [=, images = program.images(chain.dy), dy = map.tensor(chain.dy),
       second_dy = map.tensor(chain.second_dy), y = map.tensor(chain.activate->y),
       g = map.tensor(chain.g), selected = map.selected_inputs(pool.y)](const Arena& arena) {
        kernels::NormGradient sums = gradient.in(arena);
        sums.dx = nullptr;
        return kernels::cpu::BackwardChain{images,
                                           arena.at(dy),
                                           arena.at(second_dy),
                                           arena.at(y),
                                           kernel_function(chain.activate),
                                           arena.at(g),
                                           {arena.at(selected)},
                                           {sums}};
      });
  if (gradient.dx) {
    program.add_kernel(
        program.kernels.norm_pool_backward,
        [=, arguments = declare_pool(program, pool.window, chain.normalize->x, chain.g, pool.y,
                                     gradient_planes(program, pool.dx))](const Arena& arena) {
          return kernels::cpu::NormPoolGradient{arguments(arena), gradient.in(arena)};
        });
  }
}

}  // namespace

void describe(Program& program, const ForwardChain& chain) {
  if (chain.pool != nullptr) {
    describe_norm_pool(program, chain);
    return;
  }
  MemoryMap& map = program.map;
  program.add_kernel(program.kernels.forward_chain,
                     [images = program.images(chain.x), x = map.tensor(chain.x),
                      residual = map.tensor(chain.residual), y = map.tensor(chain.y),
                      function = kernel_function(chain.activate),
                      norm = declare_norm(map, chain.normalize, chain.bias),
                      residual_norm = declare_norm(map, chain.normalize_residual),
                      statistics = declare_moments(map, chain.statistics)](const Arena& arena) {
                       return kernels::cpu::ForwardChain{
                           images,   arena.at(x),    arena.at(residual),      arena.at(y),
                           function, norm.in(arena), residual_norm.in(arena), statistics(arena)};
                     });
}

void describe(Program& program, const BackwardChain& chain) {
  if (chain.pool != nullptr) {
    describe_norm_pool(program, chain);
    return;
  }
  MemoryMap& map = program.map;
  program.add_kernel(
      program.kernels.backward_chain,
      [images = program.images(chain.dy), dy = map.tensor(chain.dy),
       second_dy = map.tensor(chain.second_dy),
       y = map.tensor(chain.activate != nullptr ? chain.activate->y : kNoTensor),
       function = kernel_function(chain.activate),
       g = map.tensor(chain.g_is_read_later ? chain.g : kNoTensor),
       x = map.tensor(input_of(chain.normalize)),
       second_x = map.tensor(input_of(chain.second_normalize)),
       first = declare_norm_gradient(map, chain.normalize, chain.bias),
       second = declare_norm_gradient(map, chain.second_normalize)](const Arena& arena) {
        return kernels::cpu::BackwardChain{images,
                                           arena.at(dy),
                                           arena.at(second_dy),
                                           arena.at(y),
                                           function,
                                           arena.at(g),
                                           {arena.at(x), arena.at(second_x)},
                                           {first.in(arena), second.in(arena)}};
      });
}

}  // namespace cnnbench::cpu
