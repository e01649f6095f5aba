#include "backend/cuda/program.h"

#include "backend/cuda/sharing.h"

namespace cnnbench::cuda {
namespace {

// Where a kernel of ours follows a bias in any case, it adds the bias for nothing.
bool kernel_follows(const Plan& plan, const std::vector<std::vector<int>>& steps_reading,
                    const ConvolutionChain& chain) {
  if (chain.bias == nullptr || chain.relu != nullptr || steps_reading[chain.bias->y].size() != 1) {
    return false;
  }
  const Action& next = plan.steps[steps_reading[chain.bias->y][0]].action;
  return std::holds_alternative<step::Activate>(next) || std::holds_alternative<step::Add>(next);
}

bool may_fuse(const Program& program, const std::vector<std::vector<int>>& steps_reading,
              const ConvolutionChain& chain) {
  if (chain.folded) {
    return may_overwrite(steps_reading, program.map, chain.folded.addend);
  }
  // cuDNN adds its statistics up in no fixed order.
  if (chain.statistics != nullptr) {
    return !program.settings.deterministic && !is_dense(program.plan, *chain.convolution);
  }
  return program.map.home(chain.result()).host == chain.result() &&
         !kernel_follows(program.plan, steps_reading, chain);
}

EngineChooser::Choice choose_engine(const Program& program, const ConvolutionChain& chain) {
  const auto [product, limit] = request_of(program.plan, program.layout, program.settings, chain);
  return program.engines->choose(product, limit);
}

// Whether the statistics would otherwise share a kernel with the rest of their batch norm.
bool may_be_persistent(const Plan& plan, const std::vector<int>& steps_reading_x) {
  const int statistics = steps_reading_x.front();
  return std::holds_alternative<step::Normalize>(plan.steps[statistics + 1].action) &&
         !std::holds_alternative<step::Pool>(plan.steps[statistics + 2].action);
}

// Statistics from the convolution also have to beat batch norm in one launch.
bool is_worth_fusing(const Program& program, const std::vector<std::vector<int>>& steps_reading,
                     const ConvolutionChain& chain) {
  const EngineChooser::Choice fused = choose_engine(program, chain);
  if (!fused.engine || chain.statistics == nullptr ||
      !may_be_persistent(program.plan, steps_reading[chain.statistics->x])) {
    return fused.engine.has_value();
  }
  const EngineChooser::NormChoice norm = program.choose_norm(chain.statistics->x, false, false);
  return !norm.persistent ||
         fused.seconds < choose_engine(program, {chain.convolution}).seconds + norm.sum_seconds;
}

// A tied weight's partial gradient is read before the update, where no branch is joined yet. An
// engine with a large workspace fills the card by itself, and would hold that memory for longer.
bool may_branch(const Program& program, const ConvolutionChain& chain, const Engine& engine) {
  constexpr size_t kMaxBranchWorkspace = size_t{128} << 20;
  return program.settings.branch_span > 0 && engine.workspace_bytes <= kMaxBranchWorkspace &&
         program.plan.tensors[chain.result()].role == Role::kParameterGradient;
}

}  // namespace

Operand Program::operand(TensorId id, double share) {
  if (id == kNoTensor) {
    return {};
  }
  const Dims& own = map.storage(id).padded;
  const int64_t others = map.storage(map.home(id).host).padded.c - own.c;
  return {map.tensor(id, share),
          static_cast<unsigned>(others * (layout.channels_last ? 1 : own.pixels()))};
}

// NCHW has one way to run a batch norm, so there is nothing to choose.
EngineChooser::NormChoice Program::choose_norm(TensorId x, bool is_gradient, bool has_shortcut,
                                               int norms) const {
  const gpu::Images images = layout.images(x);
  const std::vector<gpu::BlockGroups> persistent = gpu::possible_block_groups(
      images, is_gradient ? 1 + norms : 1, multiprocessors, settings.persistent);
  if (engines == nullptr ||
      (persistent.empty() && !(images.channels_last && settings.small_blocks))) {
    return {};
  }
  return engines->choose({images, plan.training.precision, is_gradient, has_shortcut,
                          settings.overlaps, norms, settings.small_blocks},
                         persistent);
}

std::pair<Product, size_t> request_of(const Plan& plan, const Layout& layout,
                                      const Settings& settings, const ConvolutionChain& chain) {
  return {product_of(plan, chain, layout.storages, layout.channels_last),
          settings.workspace_limits.at(chain.convolution->result())};
}

Program describe_program(const Plan& plan, const Layout& layout, int multiprocessors,
                         const Settings& settings, EngineChooser* engines) {
  Program program{plan,     layout,  multiprocessors,
                  settings, engines, MemoryMap(plan, layout.storages)};
  program.control = program.map.fixture("the step's control", sizeof(gpu::Control));
  program.tickets =
      program.map.fixture("the reductions' tickets", gpu::ticket_bytes(multiprocessors));
  program.fingerprint =
      program.map.fixture("a fingerprint", gpu::kMostFingerprintValues * sizeof(float));

  if (settings.fuse && settings.in_place) {
    lodge_concatenations(plan, layout, program.map);
  }

  const std::vector<std::vector<int>> steps_reading = readers(plan);
  const auto accepts = [&](const ConvolutionChain& chain) {
    return settings.epilogues && engines != nullptr && may_fuse(program, steps_reading, chain) &&
           is_worth_fusing(program, steps_reading, chain);
  };
  for (const Fusion& fusion : fuse(plan, {settings.fuse, accepts, settings.folds,
                                          settings.paired_norms, settings.pooled_norms})) {
    const auto* chain = std::get_if<ConvolutionChain>(&fusion.work);
    const Engine engine =
        chain != nullptr && engines != nullptr ? *choose_engine(program, *chain).engine : Engine{};
    const bool branches = chain != nullptr && may_branch(program, *chain, engine);
    program.map.begin_operation(fusion.group, branches ? settings.branch_span : 0);
    program.map.operation().engine = "cnnbench";
    program.work.push_back({{}, branches});
    std::visit(Match{[&](const ConvolutionChain& work) { describe(program, work, engine); },
                     [&](const auto& work) { describe(program, work); }},
               fusion.work);
  }
  if (plan.training.forward_only) {
    describe_end(program, {}, 0);
  }
  program.engines = nullptr;
  return program;
}

}  // namespace cnnbench::cuda
