#include "cudnn_engine.h"

#include <algorithm>
#include <array>

namespace standin {
namespace {

constexpr std::array<double, 5> kBaseCostUs = {200, 140, 110, 80, 40};
constexpr double kProductsPerBaseCost = 1e7;

bool has_tensor_cores(const Problem& problem) {
  return state().card.compute_capability >= (problem.first.type == Type::kHalf ? 70 : 80);
}

bool channels_last(const Operand& operand) {
  return operand.dims[1] == 1 || operand.strides[1] == 1;
}

// Only the engines for tensor cores mix 16-bit inputs with a 32-bit output or bias.
bool types_supported(const Problem& problem) {
  const Type input = problem.first.type;
  const auto fits = [&](const Operand& operand) {
    return operand.type == input ||
           (operand.type == Type::kFloat && (operand.is_virtual || has_tensor_cores(problem)));
  };
  bool supported = problem.second.type == input && fits(problem.output) &&
                   (input != Type::kBfloat16 || has_tensor_cores(problem));
  for (const Pointwise& step : problem.epilogue) {
    supported = supported && fits(step.output) && (!step.addend || fits(*step.addend));
  }
  return supported;
}

bool statistics_supported(const Problem& problem) {
  return state().card.compute_capability == 90 && problem.first.type == Type::kHalf &&
         problem.epilogue.empty() && channels_last(problem.first) &&
         channels_last(problem.output) && problem.statistics[0].type == Type::kFloat &&
         problem.statistics[1].type == Type::kFloat;
}

}  // namespace

std::vector<Engine> engines_for(const std::optional<Problem>& problem) {
  if (!problem || state().faults.no_convolution_engine || !types_supported(*problem) ||
      (!problem->statistics.empty() && !statistics_supported(*problem))) {
    return {};
  }
  std::vector<Engine> engines = {Engine::kNeverFinalises, Engine::kPlain, Engine::kTensorCore,
                                 Engine::kWorkspace,      Engine::kTiled, Engine::kFallback};
  if (!has_tensor_cores(*problem)) {
    std::erase(engines, Engine::kTensorCore);
  }
  const Quirks& quirks = state().quirks;
  if (quirks.fastest_leads) {
    std::ranges::stable_partition(engines, [&](Engine e) { return is_fastest(e, *problem); });
  }
  if (quirks.naive_engine_place >= 0) {
    std::rotate(engines.begin() + quirks.naive_engine_place, engines.end() - 1, engines.end());
  }
  const Convolution& c = problem->convolution;
  if (quirks.uneven_padding_is_slow && c.pre_paddings != c.post_paddings) {
    return {Engine::kPlain, Engine::kFallback};
  }
  return engines;
}

std::size_t workspace_bytes(Engine engine, const Problem& problem) {
  return engine == Engine::kWorkspace ? 1024 + sizeof(float) * element_count(problem.output.dims)
                                      : 0;
}

double cost_us(Engine engine, const Problem& problem) {
  const Convolution& c = problem.convolution;
  const std::size_t products = element_count(c.y) * element_count({1, c.w[1], c.w[2], c.w[3]});
  const bool is_slow = static_cast<std::int64_t>(engine) == state().faults.slow_engine;
  return (is_slow ? 100 : 1) * state().quirks.engine_time_factor *
         kBaseCostUs.at(static_cast<std::size_t>(engine)) *
         (1 + static_cast<double>(products) / kProductsPerBaseCost);
}

bool is_fastest(Engine engine, const Problem& problem) {
  return engine == (has_tensor_cores(problem) ? Engine::kTensorCore : Engine::kWorkspace);
}

void spoil(Engine engine, const Problem& problem, Values& values) {
  const bool fastest = is_fastest(engine, problem);
  const WrongEngines wrong = state().faults.wrong_engines;
  if (wrong == WrongEngines::kAll ||
      wrong == (fastest ? WrongEngines::kFastest : WrongEngines::kAllButFastest)) {
    const double error = 1 + static_cast<double>(engine);
    for (double& value : values) {
      value = value * (1 + error) + error;
    }
  }
  if (fastest && wrong == WrongEngines::kFastestInOneValue) {
    values[values.size() * 3 / 7] += 1;
  }
  if (fastest && state().quirks.narrow_sums) {
    for (double& value : values) {
      value *= 1 + *state().quirks.narrow_sums;
    }
  }
}

}  // namespace standin
