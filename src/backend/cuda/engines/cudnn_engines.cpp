#include <algorithm>

#include "backend/cuda/engines/cudnn_graph.h"
#include "backend/cuda/engines/engine.h"
#include "backend/cuda/engines/padded_input.h"
#include "error/error.h"
#include "text/words.h"

namespace cnnbench::cuda {
namespace {

// These limits exceed what any cuDNN release has, since a later release than ours may be loaded.
constexpr size_t kMaxNotes = 32;
constexpr size_t kMaxKnobs = 64;

void aim_at([[maybe_unused]] const CudnnTarget& target, [[maybe_unused]] Descriptor& descriptor,
            [[maybe_unused]] bool is_plan) {
#if CUDNN_VERSION >= 90800
  if (target.description) {
    descriptor.set(
        is_plan ? CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP : CUDNN_ATTR_ENGINEHEUR_DEVICEPROP,
        *target.description);
  }
#endif
}

bool has_note(const Descriptor& engine, cudnnBackendNumericalNote_t note) {
  return std::ranges::count(
             engine.values<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                        CUDNN_TYPE_NUMERICAL_NOTE, kMaxNotes),
             note) > 0;
}

// With fp32 tensors, tensor cores mean TF32. A plain fprop must repeat to the bit, since a flipped
// ReLU would keep two schedules' gradients from being compared.
bool keeps_the_rules(const Descriptor& engine, const ConvProblem& problem, Numerics numerics) {
  const bool may_sum_narrowly = numerics.narrow_sums && problem.type() != DataType::kFloat;
  const bool may_vary = !numerics.deterministic &&
                        (problem.pass != Pass::kFprop || problem.epilogue == Epilogue::kStatistics);
  return !has_note(engine, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
         (may_sum_narrowly ||
          !has_note(engine, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION)) &&
         (problem.precision != Precision::kFp32 ||
          !has_note(engine, CUDNN_NUMERICAL_NOTE_TENSOR_CORE)) &&
         (may_vary || !has_note(engine, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
}

bool compiles_at_run_time(const Descriptor& engine) {
  const auto notes = engine.values<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                               CUDNN_TYPE_BEHAVIOR_NOTE, kMaxNotes);
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
}

std::string config_name(const Descriptor& config, const Descriptor& engine) {
  std::vector<std::string> knobs;
  for (const Descriptor& knob : config.children(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                                CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, kMaxKnobs)) {
    knobs.push_back(fmt::format(
        "k{}={}", knob.value<int>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE),
        knob.value<int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64)));
  }
  std::ranges::sort(knobs);
  return fmt::format("cuDNN {}{}",
                     engine.value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64),
                     knobs.empty() ? "" : " (" + join(knobs, " ") + ")");
}

Descriptor empty_plan(const CudnnTarget& target) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  if (target.handle != nullptr) {
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  }
  aim_at(target, plan, true);
  return plan;
}

std::optional<Engine> finish_plan(const ConvProblem& problem, Descriptor& plan,
                                  const std::string& name) {
  if (!plan.try_finalize()) {
    return std::nullopt;
  }
  const auto workspace =
      plan.value<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64);
  return Engine{name, static_cast<size_t>(workspace),
                [problem, plan](const Operands& operands, const StreamContext& context) {
                  check(cudnnBackendExecute(context.cudnn(), plan.handle(),
                                            variant_pack(problem, operands).handle()),
                        "running a convolution", context.stream());
                }};
}

std::string plan_json(const Descriptor& plan) {
  constexpr Descriptor::Name kJson = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
  std::vector<char> text =
      plan.values<char>(kJson, CUDNN_TYPE_CHAR, plan.count(kJson, CUDNN_TYPE_CHAR));
  return {text.begin(), std::ranges::find(text, '\0')};
}

std::vector<char> with_nul(const std::string& text) {
  return {text.c_str(), text.c_str() + text.size() + 1};
}

Candidate candidate_of(const ConvProblem& problem, const CudnnTarget& target,
                       const Descriptor& config, const Descriptor& engine) {
  const std::string name = config_name(config, engine);
  const bool compiles = compiles_at_run_time(engine);
  const bool narrow = has_note(engine, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION);
  Candidate candidate{name, compiles, [=] {
                        Descriptor plan = empty_plan(target);
                        plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
                        std::optional<Engine> built = finish_plan(problem, plan, name);
                        if (built) {
                          built->has_narrow_sums = narrow;
                        }
                        if (built && compiles) {
                          built->serialize = [plan] { return plan_json(plan); };
                        }
                        return built;
                      }};
#if CUDNN_VERSION >= 90800
  candidate.expected_workspace_bytes = [config] {
    return config.value<int64_t>(CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, CUDNN_TYPE_INT64);
  };
#endif
  return candidate;
}

}  // namespace

std::optional<Engine> load_cudnn_plan(const ConvProblem& problem, const CudnnTarget& target,
                                      const std::string& name, const std::string& serialized) {
  try {
    Descriptor plan = empty_plan(target);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, with_nul(serialized));
    const std::optional<ConvProblem> padded =
        name.ends_with(kPaddedInput) ? with_padded_input(problem) : std::nullopt;
    const std::optional<Engine> engine = finish_plan(padded.value_or(problem), plan, name);
    return engine && padded ? cropped(problem, *engine) : engine;
  } catch (const Error& error) {
    if (!can_go_on_after(error)) {
      throw;
    }
    return std::nullopt;
  }
}

std::vector<Candidate> cudnn_candidates(const ConvProblem& problem, const CudnnTarget& target,
                                        cudnnBackendHeurMode_t heuristic, Numerics numerics) {
  const std::optional<Descriptor> graph = operation_graph(problem, target.handle);
  if (!graph) {
    return {};
  }
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, *graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, heuristic);
  aim_at(target, heuristics, false);
  if (!heuristics.try_finalize()) {
    return {};
  }
  const size_t count =
      heuristics.count(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR);
  std::vector<Candidate> candidates;
  for (const Descriptor& config : heuristics.children(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                      CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count)) {
    const Descriptor engine =
        config.children(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    if (keeps_the_rules(engine, problem, numerics)) {
      candidates.push_back(candidate_of(problem, target, config, engine));
    }
  }
  return candidates;
}

CudnnTarget describe_to_cudnn([[maybe_unused]] const Card& card) {
#if CUDNN_VERSION >= 90800
  if (cudnnGetVersion() >= 90800) {
    const std::string json = fmt::format(
        R"({{"deviceName":"{}","cudaDeviceId":0,"deviceVer":{},"driverVer":{},"isTccDriver":0,)"
        R"("pciDeviceId":0,"l2CacheSize":{},"maxBlockSize":[1024,1024,64],)"
        R"("maxGridSize":[2147483647,65535,65535],"maxCtasPerSM":{},"maxRegistersPerSM":65536,)"
        R"("regsPerBlock":65536,"maxSharedMemoryPerBlock":49152,"maxSharedMemoryPerBlockOptin":{},)"
        R"("reservedSharedMemoryPerBlock":{},"oversizedSharedMemoryPerBlock":0,)"
        R"("maxThreadsPerBlock":1024,"maxThreadsPerSM":{},"memClockRateKHz":{},"smClockRateKHz":{},)"
        R"("multiProcessorCount":{},"supportCoopLaunch":{},"totalGlobalMem":{},"warpSize":32}})",
        card.name, 10 * card.compute_capability, CUDART_VERSION, card.l2_bytes, card.blocks_per_sm,
        card.shared_bytes_opt_in, card.shared_bytes_reserved, card.threads_per_sm,
        card.memory_clock_khz, card.clock_khz, card.sm_count, card.compute_capability >= 60 ? 1 : 0,
        card.memory_mebibytes << 20);
    return {nullptr,
            Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, with_nul(json))
                .finalize()};
  }
#endif
  fail(Status::kDevice, "--card needs cuDNN 9.8 or later, which can plan without a GPU");
}

}  // namespace cnnbench::cuda
