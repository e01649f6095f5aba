#include "backend/cuda/ops/program.h"

#include "backend/cuda/ops/aliasing.h"

namespace cnnbench::cuda {

// This chooser passes questions on and keeps the answers. After `rewind` it gives them again in the
// same order, since the real chooser is gone by then.
class ChoiceLog : public EngineChooser {
 public:
  explicit ChoiceLog(EngineChooser& source) : source_(&source) {}

  void rewind() {
    source_ = nullptr;
    next_ = 0;
  }
  Choice choose(const ConvProblem& problem, size_t workspace_limit) override {
    return answer<Choice>(problem, workspace_limit);
  }
  NormChoice choose(const Norm& norm, const std::vector<gpu::BlockGroups>& persistent) override {
    return answer<NormChoice>(norm, persistent);
  }

 private:
  template <class Answer>
  Answer answer(const auto&... question) {
    if (source_ != nullptr) {
      answers_.emplace_back(source_->choose(question...));
    }
    return std::get<Answer>(answers_.at(next_++));
  }

  EngineChooser* source_;
  std::vector<std::variant<Choice, NormChoice>> answers_;
  size_t next_ = 0;
};

namespace {

// If one of our kernels follows the chain anyway, that kernel does the epilogue at no cost. In
// inference, an Add that comes later is left to the epilogue of the convolution before it.
bool kernel_follows(const Plan& plan, const std::vector<std::vector<int>>& ops_reading,
                    const ConvolutionChain& chain) {
  if (chain.activate != nullptr || ops_reading[chain.result()].size() != 1) {
    return false;
  }
  const int reader = ops_reading[chain.result()][0];
  const OpKind& next = plan.ops[reader].kind;
  if (!plan.training.forward_only) {
    return std::holds_alternative<op::Activate>(next) || std::holds_alternative<op::Add>(next);
  }
  return outputs(plan.ops[reader - 1].kind) == std::vector{chain.result()} &&
         (std::holds_alternative<op::Activate>(next) || std::holds_alternative<op::Add>(next) ||
          std::holds_alternative<op::Normalize>(next));
}

bool may_fuse(const Program& program, const std::vector<std::vector<int>>& ops_reading,
              const ConvolutionChain& chain) {
  if (chain.folded) {
    return may_overwrite(ops_reading, program.map, chain.folded.addend);
  }
  // cuDNN adds its statistics up in no fixed order.
  if (chain.statistics != nullptr) {
    return !program.settings.deterministic && !is_dense(program.plan, *chain.convolution);
  }
  // The libraries take no tensor that lies inside another.
  const auto is_whole = [&](TensorId id) { return program.map.alias_of(id).host == id; };
  return chain.has_bias() && is_whole(chain.result()) && is_whole(chain.residual) &&
         (chain.activate == nullptr || is_in_epilogues(chain.activate->rule.function)) &&
         !kernel_follows(program.plan, ops_reading, chain);
}

EngineChooser::Choice choose_engine(const Program& program, const ConvolutionChain& chain) {
  const auto [problem, limit] = request_of(program.plan, program.layout, program.settings, chain);
  return program.engines->choose(problem, limit);
}

// Whether the statistics would otherwise share a kernel with the rest of their batch norm.
bool may_be_persistent(const Plan& plan, const std::vector<int>& ops_reading_x) {
  const int statistics = ops_reading_x.front();
  return std::holds_alternative<op::Normalize>(plan.ops[statistics + 1].kind) &&
         !std::holds_alternative<op::Pool>(plan.ops[statistics + 2].kind);
}

// A convolution with fused statistics must also be faster than the plain convolution with a
// persistent batch norm.
bool is_worth_fusing(const Program& program, const std::vector<std::vector<int>>& ops_reading,
                     const ConvolutionChain& chain) {
  const EngineChooser::Choice fused = choose_engine(program, chain);
  if (!fused.engine || chain.statistics == nullptr ||
      !may_be_persistent(program.plan, ops_reading[chain.statistics->x])) {
    return fused.engine.has_value();
  }
  const EngineChooser::NormChoice norm = program.choose_norm(chain.statistics->x, false, false);
  return !norm.persistent ||
         fused.seconds < choose_engine(program, {chain.convolution}).seconds + norm.sum_seconds;
}

// Only the wgrad of a parameter may use the side stream. A tied weight's partial gradient may not,
// since it is read before the update, when the side stream may not have been joined. An engine with
// a large workspace fills the card by itself, and would hold that memory for longer.
bool may_use_side_stream(const Program& program, const ConvolutionChain& chain,
                         const Engine& engine) {
  constexpr size_t kMaxSideStreamWorkspace = size_t{128} << 20;
  return program.settings.side_stream_span > 0 &&
         engine.workspace_bytes <= kMaxSideStreamWorkspace &&
         program.plan.tensors[chain.result()].role == Role::kParameterGradient;
}

Program with_launches(Program program) {
  const Plan& plan = program.plan;
  const Settings& settings = program.settings;
  program.control = program.map.persistent_buffer("the step's control", sizeof(gpu::Control));
  program.tickets =
      program.map.persistent_buffer("the reductions' tickets", gpu::ticket_bytes(program.sm_count));
  program.fingerprint =
      program.map.persistent_buffer("a fingerprint", gpu::kMaxFingerprintValues * sizeof(float));

  if (settings.fuse && settings.in_place) {
    alias_concatenations(plan, program.layout, program.map);
  }

  const std::vector<std::vector<int>> ops_reading = readers(plan);
  const auto accepts = [&](const ConvolutionChain& chain) {
    return settings.epilogues && program.engines && may_fuse(program, ops_reading, chain) &&
           is_worth_fusing(program, ops_reading, chain);
  };
  for (const Fusion& fusion : fuse(plan, {settings.fuse, accepts, settings.folds,
                                          settings.paired_norms, settings.pooled_norms})) {
    const auto* chain = std::get_if<ConvolutionChain>(&fusion.work);
    const Engine engine =
        chain != nullptr && program.engines ? *choose_engine(program, *chain).engine : Engine{};
    const bool uses_side_stream = chain != nullptr && may_use_side_stream(program, *chain, engine);
    program.map.begin_fused_op(fusion.group, uses_side_stream ? settings.side_stream_span : 0);
    program.map.fused_op().engine = "cnnbench";
    program.work.push_back({{}, uses_side_stream});
    std::visit(Match{[&](const ConvolutionChain& work) { describe(program, work, engine); },
                     [&](const auto& work) { describe(program, work); }},
               fusion.work);
  }
  if (plan.training.forward_only) {
    describe_end(program, nullptr, 0);
  }
  return program;
}

}  // namespace

gpu::View Program::view(TensorId id, double share) {
  if (id == kNoTensor) {
    return {};
  }
  const Dims& own = map.storage(id).padded;
  const int64_t others = map.storage(map.alias_of(id).host).padded.c - own.c;
  return {map.write(id, share),
          static_cast<unsigned>(others * (layout.channels_last ? 1 : own.pixels()))};
}

// In NCHW a batch norm usually has only one variant, and then nothing is timed.
EngineChooser::NormChoice Program::choose_norm(TensorId x, bool is_gradient, bool has_shortcut,
                                               int norms) const {
  const gpu::Images images = layout.images(x);
  std::vector<gpu::BlockGroups> persistent = gpu::possible_block_groups(
      images, is_gradient ? 1 + norms : 1, sm_count, settings.persistent);
  // A cooperative grid may need every SM, so it would wait for each all-reduce to end.
  if (is_gradient && settings.runs_beside_nccl) {
    std::erase_if(persistent, [](gpu::BlockGroups groups) { return groups.cooperative; });
  }
  if (engines == nullptr ||
      (persistent.empty() && !(images.channels_last && settings.small_blocks))) {
    return {};
  }
  return engines->choose({images, plan.training.precision, is_gradient, has_shortcut, settings.pdl,
                          norms, settings.small_blocks},
                         persistent);
}

std::pair<ConvProblem, size_t> request_of(const Plan& plan, const Layout& layout,
                                          const Settings& settings, const ConvolutionChain& chain) {
  return {conv_problem_of(plan, chain, layout.storages, layout.channels_last),
          settings.workspace_limits.at(chain.convolution->result())};
}

Program describe_program(const Plan& plan, const Layout& layout, int sm_count,
                         const Settings& settings, EngineChooser* engines) {
  return with_launches({plan, layout, sm_count, settings,
                        engines != nullptr ? std::make_shared<ChoiceLog>(*engines) : nullptr,
                        MemoryMap(plan, layout.storages)});
}

Program bind_program(const Program& described, const Arena& arena) {
  described.engines->rewind();
  return with_launches({described.plan, described.layout, described.sm_count, described.settings,
                        described.engines,
                        MemoryMap(described.plan, described.layout.storages, &arena)});
}

}  // namespace cnnbench::cuda
