#include "backend/cpu/program.h"
#include "backend/kernel_settings.h"
#include "backend/norm_buffers.h"

// This file describes the forward and backward chains: a batch norm or a bias, with the ops fused
// to it.
namespace cnnbench::cpu {
namespace {

kernels::cpu::Statistics declare_moments(MemoryMap& map, const op::Statistics* s) {
  if (s == nullptr) {
    return {};
  }
  return {.mean = map.floats(s->mean),
          .variance = map.floats(s->variance),
          .running_mean = map.floats(s->running_mean),
          .running_variance = map.floats(s->running_variance),
          .decay = s->decay};
}

kernels::cpu::Gate declare_gate(MemoryMap& map, const op::Gate* s) {
  return s == nullptr ? kernels::cpu::Gate{}
                      : kernels::cpu::Gate{.values = map.read(s->gate),
                                           .factor = static_cast<float>(s->factor)};
}

// A batch norm's gradient reads x anyway, so a rectifier after it need not read y. In bf16 it must,
// since rounding can move y onto a bound.
SlopeSource cheapest_slope_source(Program& program, const BackwardChain& chain) {
  const auto& [normalize, bias, x] = chain.activation_input;
  if (normalize != nullptr && x == input_of(chain.normalize) &&
      kernels::is_rectifier(chain.activate->rule.function) &&
      program.map.storage(x).type == DataType::kFloat) {
    return {x, declare_norm(program.map, normalize)};
  }
  return declare_slope_source(program.map, chain);
}

// The chain's first result may take over dy's memory.
void overwrite_dy(Program& program, const BackwardChain& chain) {
  const Plan& plan = program.plan;
  const TensorId dx = chain.normalize != nullptr ? chain.normalize->dx : kNoTensor;
  const TensorId result = chain.g_is_read_later && chain.g != kNoTensor ? chain.g : dx;
  if (result != kNoTensor && plan.tensors[result].role == Role::kGradient &&
      plan.tensors[chain.dy].role == Role::kGradient) {
    program.overwrite_if_dead(chain.dy, result);
  }
}

void describe_norm_pool(Program& program, const ForwardChain& chain) {
  MemoryMap& map = program.map;
  if (chain.statistics != nullptr) {
    describe(program, ForwardChain{.statistics = chain.statistics, .x = chain.x});
  }
  program.add_kernel(
      program.kernels.norm_pool_forward,
      {.pool = declare_pool(program, chain.pool->window, chain.x, chain.y, chain.pool->y),
       .norm = declare_norm(map, chain.normalize),
       .function = kernel_function(chain.activate),
       .selected = map.selected_inputs(chain.pool->y)});
}

// The sums are taken at the pool's output size, since the gradient is zero away from the maxima.
void describe_norm_pool(Program& program, const BackwardChain& chain) {
  MemoryMap& map = program.map;
  const op::PoolGradient& pool = *chain.pool;
  const kernels::NormGradient gradient = declare_norm_gradient(map, chain.normalize);
  kernels::NormGradient sums = gradient;
  sums.dx = nullptr;
  program.add_kernel(program.kernels.backward_chain, {.images = program.images(chain.dy),
                                                      .dy = map.read(chain.dy),
                                                      .second_dy = map.read(chain.second_dy),
                                                      .source = map.read(chain.activate->y),
                                                      .function = kernel_function(chain.activate),
                                                      .g = map.write(chain.g),
                                                      .x = {map.selected_inputs(pool.y)},
                                                      .norms = {sums}});
  if (chain.normalize->dx != kNoTensor) {
    float* planes = gradient_planes(program, pool.dx);
    program.add_kernel(
        program.kernels.norm_pool_backward,
        {.pool = declare_pool(program, pool.window, chain.normalize->x, chain.g, pool.y, planes),
         .gradient = gradient});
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
                     {.images = program.images(chain.x),
                      .x = map.read(chain.x),
                      .residual = map.read(chain.residual),
                      .y = map.write(chain.y),
                      .function = kernel_function(chain.activate),
                      .norm = declare_norm(map, chain.normalize, chain.bias),
                      .residual_norm = declare_norm(map, chain.normalize_residual),
                      .statistics = declare_moments(map, chain.statistics),
                      .gate = declare_gate(map, chain.gate),
                      .means = map.write(chain.mean != nullptr ? chain.mean->y : kNoTensor)});
}

void describe(Program& program, const BackwardChain& chain) {
  if (chain.pool != nullptr) {
    describe_norm_pool(program, chain);
    return;
  }
  MemoryMap& map = program.map;
  overwrite_dy(program, chain);
  const SlopeSource source = cheapest_slope_source(program, chain);
  program.add_kernel(
      program.kernels.backward_chain,
      {.images = program.images(chain.dy),
       .dy = map.read(chain.dy),
       .second_dy = map.read(chain.second_dy),
       .source = map.read(source.tensor, source.tensor == input_of(chain.normalize) ? 0 : 1),
       .function = kernel_function(chain.activate),
       .g = map.write(chain.g_is_read_later ? chain.g : kNoTensor),
       .x = {map.read(input_of(chain.normalize)), map.read(input_of(chain.second_normalize))},
       .norms = {declare_norm_gradient(map, chain.normalize, chain.bias),
                 declare_norm_gradient(map, chain.second_normalize)},
       .source_norm = source.norm,
       .gate = declare_gate(map, chain.gate),
       .dmeans = map.read(chain.mean != nullptr ? chain.mean->dy : kNoTensor)});
}

}  // namespace cnnbench::cpu
