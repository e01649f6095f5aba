#include "backend/cuda/ops/program.h"

namespace cnnbench::cuda {
namespace {

// Returns a parameter as the libraries read it: in the type of the activations.
Buffer narrow_parameter(Program& program, TensorId id) {
  const Storage narrow = program.map.storage(id).as(stored_type(program.plan.training.precision));
  return narrow == program.map.storage(id)
             ? program.map.tensor(id)
             : program.map.auxiliary(id, Auxiliary::kNarrowCopy, narrow.bytes());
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
  const Buffer x = map.tensor(chain.folded.sum_or(s.x));
  const Buffer w = narrow_parameter(program, s.w);
  const Buffer y = map.tensor(s.pass == Pass::kFprop ? chain.result() : s.y);
  const Buffer bias =
      chain.bias != nullptr ? narrow_parameter(program, chain.bias->bias) : Buffer{};
  const Buffer sums = map.workspace(sum_bytes);
  const Buffer squares = map.workspace(sum_bytes);
  const auto operands =
      defer<Operands>(x, w, y, bias, sums, squares, map.workspace(engine.workspace_bytes));
  map.fused_op().engine = engine.name;
  program.add([=](const BoundMemory& bound, const StreamContext& context) {
    engine.run(operands(bound.arena), context);
  });
  if (chain.statistics != nullptr) {
    // A frozen step compares its statistics with those of the step before.
    map.keep_between_steps(chain.statistics->mean);
    map.keep_between_steps(chain.statistics->variance);
    program.add_kernel(gpu::statistics_from_sums, program.layout.images(s.y), sums, squares,
                       declare_moments(program, *chain.statistics));
  }
}

}  // namespace cnnbench::cuda
