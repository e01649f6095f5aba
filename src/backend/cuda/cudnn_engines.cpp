#include <algorithm>

#include "backend/cuda/cudnn_graph.h"
#include "backend/cuda/engine.h"
#include "error/error.h"
#include "text/words.h"

namespace cnnbench::cuda {
namespace {

constexpr size_t kMostConfigs = 48;
// More than any release has, since a later one than ours may be loaded.
constexpr size_t kMostNotes = 32;
constexpr size_t kMostKnobs = 64;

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

// With fp32 tensors, tensor cores mean TF32.
bool keeps_the_rules(const Descriptor& engine, Precision precision, bool deterministic) {
  const auto notes = engine.values<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, kMostNotes);
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && precision == Precision::kFp32) ||
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && deterministic);
  });
}

bool compiles_at_run_time(const Descriptor& engine) {
  const auto notes = engine.values<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, kMostNotes);
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
}

std::string config_name(const Descriptor& config, const Descriptor& engine) {
  std::vector<std::string> knobs;
  for (const Descriptor& knob : config.children(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                                CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, kMostKnobs)) {
    knobs.push_back(fmt::format(
        "k{}={}", knob.value<int>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE),
        knob.value<int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64)));
  }
  std::ranges::sort(knobs);
  return fmt::format("cuDNN {}{}",
                     engine.value<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64),
                     knobs.empty() ? "" : " (" + join(knobs, " ") + ")");
}

std::optional<Engine> build_plan(const Product& product, const CudnnTarget& target,
                                 const Descriptor& config, const std::string& name) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  if (target.handle != nullptr) {
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  }
  aim_at(target, plan, true);
  if (!plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config).try_finalize()) {
    return std::nullopt;
  }
  const auto workspace =
      plan.value<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64);
  return Engine{name, static_cast<size_t>(workspace),
                [product, plan](const Operands& operands, const Lane& lane) {
                  check(cudnnBackendExecute(lane.cudnn(), plan.handle(),
                                            variant_pack(product, operands).handle()),
                        "running a convolution");
                }};
}

}  // namespace

std::vector<Candidate> cudnn_candidates(const Product& product, const CudnnTarget& target,
                                        cudnnBackendHeurMode_t heuristic, bool deterministic) {
  const std::optional<Descriptor> graph = operation_graph(product, target.handle);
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
  for (const Descriptor& config :
       heuristics.children(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                           std::min(count, kMostConfigs))) {
    const Descriptor engine =
        config.children(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    if (keeps_the_rules(engine, product.precision, deterministic)) {
      const std::string name = config_name(config, engine);
      candidates.push_back({name, compiles_at_run_time(engine),
                            [=] { return build_plan(product, target, config, name); }});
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
        card.name, 10 * card.compute_capability, CUDART_VERSION, card.l2_bytes,
        card.blocks_a_multiprocessor, card.shared_bytes_opt_in, card.shared_bytes_reserved,
        card.threads_a_multiprocessor, card.memory_clock_khz, card.clock_khz, card.multiprocessors,
        card.compute_capability >= 60 ? 1 : 0, card.memory_mebibytes << 20);
    const std::vector<char> with_nul(json.c_str(), json.c_str() + json.size() + 1);
    return {nullptr, Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                         .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, with_nul)
                         .finalize()};
  }
#endif
  fail(Status::kDevice, "--card needs cuDNN 9.8 or later, which can plan without a GPU");
}

}  // namespace cnnbench::cuda
