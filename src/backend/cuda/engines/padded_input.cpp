#include "backend/cuda/engines/padded_input.h"

#include <climits>

namespace cnnbench::cuda {
namespace {

constexpr int64_t kWorkspaceAlignment = 256;

Dims padded_input_of(const ConvProblem& p) {
  return {p.x.n, p.x.h + std::max(p.padding.bottom - p.padding.top, 0),
          p.x.w + std::max(p.padding.right - p.padding.left, 0), p.x.c};
}

std::string cropped_name(const std::string& name) {
  return (name.ends_with(')') ? name.substr(0, name.size() - 1) + ", " : name + " (") +
         kPaddedInput;
}

}  // namespace

std::optional<ConvProblem> with_padded_input(const ConvProblem& problem) {
  ConvProblem padded = problem;
  padded.x = padded_input_of(problem);
  padded.padding.bottom = std::min(problem.padding.bottom, problem.padding.top);
  padded.padding.right = std::min(problem.padding.right, problem.padding.left);
  const bool applies = problem.pass == Pass::kDgrad && problem.is_plain() &&
                       padded.x != problem.x && padded.x.size() <= INT_MAX;
  return applies ? std::optional(padded) : std::nullopt;
}

Engine cropped(const ConvProblem& problem, Engine engine) {
  const Dims padded = padded_input_of(problem);
  const size_t offset = round_up(static_cast<int64_t>(engine.workspace_bytes), kWorkspaceAlignment);
  engine.name = engine.name.ends_with(kPaddedInput) ? engine.name : cropped_name(engine.name);
  engine.workspace_bytes = offset + padded.size() * size_of(problem.type());
  engine.run = [=, run = engine.run](const Operands& operands, const StreamContext& context) {
    Operands wide = operands;
    wide.x = static_cast<std::byte*>(operands.workspace) + offset;
    run(wide, context);
    check(gpu::run(kernels::Pad<gpu::Images>{.in = problem.images(padded),
                                             .out = problem.images(problem.x),
                                             .x = wide.x,
                                             .y = operands.x},
                   context.queue()),
          "cropping a gradient");
  };
  return engine;
}

Candidate cropped(const ConvProblem& problem, Candidate candidate) {
  candidate.name = cropped_name(candidate.name);
  candidate.build = [problem, build = candidate.build] {
    const std::optional<Engine> engine = build();
    return engine ? std::optional(cropped(problem, *engine)) : std::nullopt;
  };
  return candidate;
}

}  // namespace cnnbench::cuda
