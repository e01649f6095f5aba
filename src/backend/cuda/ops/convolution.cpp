#include "backend/cuda/ops/program.h"

namespace cnnbench::cuda {
namespace {

// Returns a parameter as the libraries read it: in the type of the activations.
void* narrow_parameter(Program& program, TensorId id) {
  const Storage narrow = program.map.storage(id).as(stored_type(program.plan.training.precision));
  return narrow == program.map.storage(id)
             ? program.map.write(id)
             : program.map.at(program.map.auxiliary(id, Auxiliary::kNarrowCopy, narrow.bytes()));
}

// Returns the weights and the bias of a chain, with any batch norm folded into them.
std::pair<void*, void*> declare_parameters(Program& program, const ConvolutionChain& chain) {
  const TensorId w = chain.convolution->w;
  if (chain.normalize == nullptr) {
    void* weights = narrow_parameter(program, w);
    return {weights, chain.bias != nullptr ? narrow_parameter(program, chain.bias->bias) : nullptr};
  }
  const Storage narrow = program.map.storage(w).as(stored_type(program.plan.training.precision));
  const PreparedWeights& prepared = program.map.prepare(
      chain, narrow.bytes(),
      [narrow](std::span<const float> folded, std::byte* bytes) { pack(narrow, folded, bytes); },
      narrow.type);
  return {program.map.at(prepared.weights), program.map.at(prepared.bias)};
}

}  // namespace

void describe(Program& program, const ConvolutionChain& chain, const Engine& engine) {
  MemoryMap& map = program.map;
  const op::Convolution& s = *chain.convolution;
  const size_t sum_bytes =
      chain.statistics != nullptr ? map.storage(chain.statistics->mean).bytes() : 0;
  if (chain.folded) {
    map.set_alias(chain.folded.sum, {chain.folded.addend});
    map.tensor(chain.folded.addend);
  }
  const auto [weights, bias] = declare_parameters(program, chain);
  const Operands operands{.x = map.write(chain.folded.sum_or(s.x)),
                          .w = weights,
                          .y = map.write(s.pass == Pass::kFprop ? chain.result() : s.y),
                          .bias = bias,
                          .sums = map.at<float>(map.workspace(sum_bytes)),
                          .squares = map.at<float>(map.workspace(sum_bytes)),
                          .workspace = map.at(map.workspace(engine.workspace_bytes)),
                          .residual = map.write(chain.residual)};
  map.fused_op().engine = engine.name;
  program.add(
      [=](const LaunchSettings&, const StreamContext& context) { engine.run(operands, context); });
  if (chain.statistics != nullptr) {
    // A frozen step compares its statistics with those of the step before.
    map.keep_between_steps(chain.statistics->mean);
    map.keep_between_steps(chain.statistics->variance);
    program.add_kernel(gpu::statistics_from_sums, program.images(s.y), operands.sums,
                       operands.squares, declare_moments(program, *chain.statistics));
  }
}

}  // namespace cnnbench::cuda
