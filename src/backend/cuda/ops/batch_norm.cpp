#include "backend/cuda/ops/program.h"
#include "backend/kernel_settings.h"
#include "backend/norm_buffers.h"

// This file describes the forward and backward chains: a batch norm or a bias, with the ops fused
// to it.
namespace cnnbench::cuda {
namespace {

gpu::Reduction declare_persistent_reduction(Program& program) {
  if (!program.persistent_partials) {
    program.persistent_partials =
        program.map.persistent_buffer("the partial sums of persistent batch norm",
                                      gpu::persistent_partial_bytes(program.sm_count));
  }
  return {.partials = program.map.at(program.persistent_partials),
          .tickets = program.map.at<unsigned>(program.tickets)};
}

gpu::Reduction declare_reduction(Program& program, const gpu::Images& images) {
  return program.reduction(gpu::partial_bytes(images, program.sm_count));
}

void adopt_choice(Program& program, const EngineChooser::NormChoice& choice) {
  program.work.back().blocks_per_sm = choice.blocks_per_sm;
  std::string& engine = program.map.fused_op().engine;
  if (choice.persistent) {
    engine += choice.persistent->cooperative ? ", persistent and cooperative" : ", persistent";
  } else if (choice.blocks_per_sm > 1) {
    engine += fmt::format(", {} blocks per SM", choice.blocks_per_sm);
  }
}

// A ReLU's derivative comes from its ReLU mask if our own kernel wrote one, and otherwise from the
// tensor `source`.
auto declare_source(Program& program, const BackwardChain& chain, TensorId source) {
  MemoryMap& map = program.map;
  const bool has_mask =
      chain.activate != nullptr && map.find(chain.activate->y, Auxiliary::kReluMask);
  return gpu::MaskedGradient{
      .dy = program.view(chain.dy),
      .second_dy = program.view(chain.second_dy),
      .function = kernel_function(chain.activate),
      .relu_mask = has_mask
                       ? map.at<uint8_t>(map.auxiliary(chain.activate->y, Auxiliary::kReluMask, 0))
                       : nullptr,
      .y =
          program.view(has_mask ? kNoTensor : source, source == input_of(chain.normalize) ? 0 : 1)};
}

auto declare_source(Program& program, const BackwardChain& chain) {
  return declare_source(program, chain, chain.activate != nullptr ? chain.activate->y : kNoTensor);
}

auto declare_gate(Program& program, const op::Gate* s) {
  return s != nullptr ? declare_per_image(program, s->gate, s->factor)
                      : declare_per_image(program, kNoTensor);
}

auto declare_forward(Program& program, const ForwardChain& chain) {
  MemoryMap& map = program.map;
  const gpu::Images images = program.images(chain.x);
  const bool keeps_mask = chain.activate != nullptr && !program.plan.training.forward_only &&
                          kernels::is_rectifier(chain.activate->rule.function);
  const Buffer mask =
      keeps_mask ? map.auxiliary(chain.y, Auxiliary::kReluMask, gpu::relu_mask_bytes(images))
                 : Buffer{};
  return gpu::ForwardChain{.images = images,
                           .x = program.view(chain.x),
                           .residual = program.view(chain.residual),
                           .y = program.view(chain.y),
                           .function = kernel_function(chain.activate),
                           .relu_mask = map.at<uint8_t>(mask),
                           .norm = declare_norm(map, chain.normalize, chain.bias),
                           .residual_norm = declare_norm(map, chain.normalize_residual)};
}

gpu::BackwardChain declare_backward(Program& program, const BackwardChain& chain,
                                    const gpu::MaskedGradient& source) {
  MemoryMap& map = program.map;
  return {.images = program.images(chain.dy),
          .source = source,
          .g = map.write(chain.g_is_read_later ? chain.g : kNoTensor),
          .x = {program.view(input_of(chain.normalize)),
                program.view(input_of(chain.second_normalize))},
          .norms = {declare_norm_gradient(map, chain.normalize, chain.bias, chain.folded),
                    declare_norm_gradient(map, chain.second_normalize)},
          .addend = program.view(chain.folded.addend)};
}

// The sums are taken at the pool's output size, since the gradient is zero away from the maxima.
void describe_norm_pool(Program& program, const BackwardChain& chain) {
  MemoryMap& map = program.map;
  const op::PoolGradient& pool = *chain.pool;
  const gpu::Images images = program.images(chain.dy);
  const auto gradient = declare_norm_gradient(map, chain.normalize);
  const gpu::BackwardChain sums{.images = images,
                                .source = declare_source(program, chain),
                                .g = map.write(chain.g),
                                .x = {map.selected_inputs(pool.y), {}},
                                .norms = {gradient}};
  program.add_kernel(gpu::backward_sums, sums, declare_reduction(program, images));
  if (chain.normalize->dx != kNoTensor) {
    program.add_kernel(gpu::norm_pool_backward,
                       declare_pool(program, pool.window, chain.normalize->x, chain.g, pool.y),
                       gradient);
  }
}

bool is_plain(const ForwardChain& chain) {
  return chain.gate == nullptr && chain.mean == nullptr &&
         (chain.activate == nullptr || kernels::is_rectifier(chain.activate->rule.function));
}

void describe_general(Program& program, const ForwardChain& chain) {
  const auto arguments = declare_forward(program, chain);
  const auto gate = declare_gate(program, chain.gate);
  if (chain.mean == nullptr) {
    program.add_kernel(gpu::general_forward, arguments, gate);
    return;
  }
  const double share = 1.0 / program.plan.dims(chain.y).pixels();
  program.add_kernel(
      gpu::general_forward_with_means, arguments, gate,
      declare_per_image(program, chain.mean->y, share),
      program.reduction(gpu::image_partial_bytes(program.images(chain.y), program.sm_count)));
}

void describe_general(Program& program, const BackwardChain& chain) {
  const size_t bytes_before = program.map.fused_op().bytes;
  const SlopeSource source = declare_slope_source(program.map, chain);
  const gpu::GeneralBackward arguments{
      .chain = declare_backward(program, chain, declare_source(program, chain, source.tensor)),
      .source_norm = source.norm,
      .gate = declare_gate(program, chain.gate),
      .dmeans = declare_per_image(program, chain.mean != nullptr ? chain.mean->dy : kNoTensor,
                                  1.0 / program.plan.dims(chain.dy).pixels())};
  const size_t bytes = program.map.fused_op().bytes - bytes_before;
  program.add_kernel(gpu::general_backward_sums, arguments,
                     declare_reduction(program, program.images(chain.dy)));
  if (const op::NormalizeGradient* norm = chain.normalize;
      norm != nullptr && norm->dx != kNoTensor && !norm->is_layer_scale()) {
    // The second pass reads all the inputs again.
    program.map.fused_op().bytes += bytes - program.map.storage(norm->dx).bytes();
    program.add_kernel(gpu::general_backward_normalize, arguments);
  }
}

// A batch norm can be persistent only if this chain computes both its statistics and its outputs.
EngineChooser::NormChoice choose_launches(const Program& program, const ForwardChain& chain) {
  if (!is_plain(chain) || (chain.statistics == nullptr && chain.normalize == nullptr) ||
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

gpu::PerImage declare_per_image(Program& program, TensorId id, double factor) {
  return {.values = program.view(id),
          .padded_channels = id != kNoTensor ? program.images(id).padded_channels : 0,
          .factor = static_cast<float>(factor)};
}

gpu::Moments declare_moments(Program& program, const op::Statistics& s) {
  MemoryMap& map = program.map;
  return {.mean = map.floats(s.mean),
          .variance = map.floats(s.variance),
          .running_mean = map.floats(s.running_mean, 2),
          .running_variance = map.floats(s.running_variance, 2),
          .keep = static_cast<float>(s.decay),
          .take = static_cast<float>(1 - s.decay),
          .control = program.step_control()};
}

void describe(Program& program, const ForwardChain& chain) {
  const gpu::Images images = program.images(chain.x);
  const EngineChooser::NormChoice choice = choose_launches(program, chain);
  adopt_choice(program, choice);
  if (choice.persistent) {
    program.add_kernel(gpu::persistent_forward, declare_forward(program, chain),
                       declare_moments(program, *chain.statistics), *choice.persistent,
                       declare_persistent_reduction(program));
    return;
  }
  if (chain.statistics != nullptr) {
    program.add_kernel(gpu::statistics, images, program.view(chain.x),
                       declare_moments(program, *chain.statistics),
                       declare_reduction(program, images));
  }
  if (const op::Pool* pool = chain.pool) {
    program.add_kernel(gpu::norm_pool_forward,
                       declare_pool(program, pool->window, chain.x, chain.y, pool->y),
                       declare_norm(program.map, chain.normalize), kernel_function(chain.activate),
                       program.map.selected_inputs(pool->y));
  } else if (!is_plain(chain)) {
    describe_general(program, chain);
  } else if (chain.y != kNoTensor) {
    program.add_kernel(gpu::forward_chain, declare_forward(program, chain));
  }
}

void describe(Program& program, const BackwardChain& chain) {
  if (chain.pool != nullptr) {
    describe_norm_pool(program, chain);
    return;
  }
  if (!chain.is_plain()) {
    describe_general(program, chain);
    return;
  }
  const gpu::Images images = program.images(chain.dy);
  gpu::BackwardChain arguments = declare_backward(program, chain, declare_source(program, chain));
  const bool has_dx = chain.normalize != nullptr && chain.normalize->dx != kNoTensor;
  const int norms = chain.second_normalize != nullptr ? 2 : 1;
  EngineChooser::NormChoice choice =
      has_dx ? program.choose_norm(chain.dy, true, chain.g_is_read_later || norms == 2, norms)
             : EngineChooser::NormChoice{};
  // The persistent kernel fetches the addend before it has stored g.
  if (chain.folded && chain.folded.addend == chain.g) {
    choice.persistent.reset();
  }
  adopt_choice(program, choice);
  if (choice.persistent) {
    program.add_kernel(gpu::persistent_backward, arguments, *choice.persistent,
                       declare_persistent_reduction(program));
    return;
  }
  program.add_kernel(gpu::backward_sums, arguments, declare_reduction(program, images));
  if (!has_dx) {
    return;
  }
  // The second pass reads each x again, and reads g if the first pass has stored it.
  program.map.tensor(input_of(chain.normalize));
  program.map.tensor(input_of(chain.second_normalize));
  arguments.source =
      declare_source(program, chain.g_is_read_later ? BackwardChain{.dy = chain.g} : chain);
  program.add_kernel(gpu::backward_normalize, arguments);
}

gpu::View describe_pooled_slope(Program& program, const PoolGradientChain& chain) {
  MemoryMap& map = program.map;
  const op::PoolGradient& pool = *chain.pool;
  const size_t bytes = map.storage(pool.dy).bytes();
  map.fused_op().bytes += 2 * bytes;
  const gpu::BackwardChain sums{.images = program.images(pool.dy),
                                .source = {.dy = program.view(pool.dy),
                                           .function = kernel_function(chain.activate),
                                           .y = program.view(pool.y)},
                                .g = map.at(map.workspace(bytes)),
                                .norms = {declare_norm_gradient(map, nullptr, chain.bias)}};
  program.add_kernel(gpu::backward_sums, sums, declare_reduction(program, sums.images));
  return sums.g;
}

}  // namespace cnnbench::cuda
