// What finalising each type of descriptor checks and works out.
#include <algorithm>
#include <set>

#include "cudnn_engine.h"
#include "queue.h"

namespace standin {
namespace {

constexpr std::int64_t kTileSize = 2;  // the one knob, which the tiled engine cannot do without

void require_list(const Descriptor& descriptor, AttributeName name, std::size_t count,
                  std::int64_t least) {
  const auto values = descriptor.list<std::int64_t>(name);
  require(values.size() == count &&
              std::all_of(values.begin(), values.end(), [&](auto v) { return v >= least; }),
          kBadParam, "sizes, strides, dilations or paddings are out of range or wrong in number");
}

void check_tensor(const Descriptor& tensor) {
  const std::size_t rank = tensor.list<std::int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS).size();
  require_list(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, rank, 1);
  require_list(tensor, CUDNN_ATTR_TENSOR_STRIDES, rank, 1);
  const Operand operand = operand_of(tensor);
  require(operand.alignment > 0 && operand.alignment % element_bytes(operand.type) == 0, kBadParam,
          "a tensor's alignment is not a multiple of its element's size");
}

void check_convolution(const Descriptor& convolution) {
  const auto rank = convolution.value<std::size_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
  require_list(convolution, CUDNN_ATTR_CONVOLUTION_DILATIONS, rank, 1);
  require_list(convolution, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, rank, 1);
  require_list(convolution, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, rank, 0);
  require_list(convolution, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, rank, 0);
}

void check_pointwise(const Descriptor& operation) {
  const auto mode = operation.child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                        .value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
  decline_if(mode != CUDNN_POINTWISE_ADD && mode != CUDNN_POINTWISE_RELU_FWD &&
                 mode != CUDNN_POINTWISE_SWISH_FWD,
             CUDNN_STATUS_NOT_SUPPORTED);
  const bool adds = mode == CUDNN_POINTWISE_ADD;
  require(operation.has(CUDNN_ATTR_OPERATION_POINTWISE_BDESC) == adds, kBadParam,
          "the number of inputs does not suit the pointwise mode");
  const Shape x = operand_of(operation.child(CUDNN_ATTR_OPERATION_POINTWISE_XDESC)).dims;
  const Shape y = operand_of(operation.child(CUDNN_ATTR_OPERATION_POINTWISE_YDESC)).dims;
  const Shape b = adds ? operand_of(operation.child(CUDNN_ATTR_OPERATION_POINTWISE_BDESC)).dims : x;
  const auto broadcasts = [](std::int64_t from, std::int64_t to) {
    return from == to || from == 1;
  };
  require(x == y && std::equal(b.begin(), b.end(), y.begin(), broadcasts), kBadParam,
          "the shapes of a pointwise operation do not broadcast");
}

void check_statistics(const Descriptor& operation) {
  const Shape x = operand_of(operation.child(CUDNN_ATTR_OPERATION_GENSTATS_XDESC)).dims;
  for (const AttributeName name :
       {CUDNN_ATTR_OPERATION_GENSTATS_SUMDESC, CUDNN_ATTR_OPERATION_GENSTATS_SQSUMDESC}) {
    require(operand_of(operation.child(name)).dims == Shape{1, x[1], 1, 1}, kBadParam,
            "statistics have one value a channel");
  }
}

void check_pack(const Descriptor& pack) {
  const auto uids = pack.list<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  require(uids.size() == pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).size() &&
              uids.size() == std::set(uids.begin(), uids.end()).size(),
          kBadParam, "a variant pack needs distinct ids and one pointer for each");
}

// An index or a knob that does not fit is declined, since a stale cache can hold one.
void add_notes(Descriptor& engine) {
  const auto index = engine.value<Engine>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  decline_if(index < Engine::kFallback || index >= Engine::kCount, kBadParam);
  const std::optional<Problem> problem =
      problem_of(engine.child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH));
  const auto offered = engines_for(problem);
  decline_if(std::count(offered.begin(), offered.end(), index) == 0, CUDNN_STATUS_NOT_SUPPORTED);
  std::vector<cudnnBackendNumericalNote_t> notes;
  if (index == Engine::kTensorCore) {
    notes.push_back(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  }
  if (is_fastest(index, *problem) && state().quirks.narrow_sums) {
    notes.push_back(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION);
  }
  engine.set(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, notes);
  if (is_fastest(index, *problem) && state().quirks.fastest_is_compiled) {
    engine.set(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
               std::vector{CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION});
  }
}

// A plan's text is only a number in this list, which outlasts a reset as a file would.
Descriptors& saved_configs() {
  static Descriptors configs;
  return configs;
}

void load_or_compile(Descriptor& plan) {
  constexpr AttributeName kConfig = CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG;
  constexpr AttributeName kJson = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
  require(plan.has(kConfig) != plan.has(kJson), kBadParam, "a plan needs a config or its text");
  if (plan.has(kJson)) {
    const std::vector<char> text = plan.list<char>(kJson);
    require(text.back() == 0, kBadParam, "a plan's text must end in a NUL");
    const std::size_t number = std::strtoul(text.data(), nullptr, 10);
    decline_if(number == 0 || number > saved_configs().size(), kBadParam);
    plan.attributes[kConfig].children = {saved_configs()[number - 1]};
  } else if (plan.child(kConfig)
                 .child(CUDNN_ATTR_ENGINECFG_ENGINE)
                 .has(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE)) {
    ++state().counters.compilations;
    spend_host_time(2e6);
    saved_configs().push_back(plan.children(kConfig).front());
    const std::string text = std::to_string(saved_configs().size());
    plan.set(kJson, std::vector(text.begin(), text.end()));
  }
}

void add_workspace_size(Descriptor& plan) {
  const Descriptor& config = plan.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  const Descriptor& engine = config.child(CUDNN_ATTR_ENGINECFG_ENGINE);
  const Descriptor& graph = engine.child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
  const auto index = engine.value<Engine>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  require(plan.has(CUDNN_ATTR_EXECUTION_PLAN_HANDLE), kBadParam, "a plan needs a handle");
  const Descriptors& knobs = config.children(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES);
  const bool tiled =
      knobs.size() == 1 &&
      knobs[0]->value<int>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE) == CUDNN_KNOB_TYPE_TILE_SIZE &&
      knobs[0]->value<std::int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE) == kTileSize;
  decline_if(
      index == Engine::kNeverFinalises || (index == Engine::kTiled ? !tiled : !knobs.empty()),
      CUDNN_STATUS_NOT_SUPPORTED);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
           std::vector{workspace_bytes(index, problem_of(graph).value())});
}

std::shared_ptr<const Descriptor> config_for(Engine index, const Descriptors& graph) {
  Descriptor engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR, true, {}};
  engine.attributes[CUDNN_ATTR_ENGINE_OPERATION_GRAPH].children = graph;
  engine.set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, std::vector{index});
  add_notes(engine);
  Descriptor config{CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true, {}};
  config.attributes[CUDNN_ATTR_ENGINECFG_ENGINE].children = {std::make_shared<Descriptor>(engine)};
  Descriptors& knobs = config.attributes[CUDNN_ATTR_ENGINECFG_KNOB_CHOICES].children;
  if (index == Engine::kTiled) {
    Descriptor knob{CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, true, {}};
    knob.set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, std::vector{CUDNN_KNOB_TYPE_TILE_SIZE});
    knob.set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, std::vector{kTileSize});
    knobs.push_back(std::make_shared<Descriptor>(knob));
  }
  return std::make_shared<Descriptor>(config);
}

void add_results(Descriptor& heuristics) {
  const auto mode = heuristics.value<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE);
  const Descriptors& graph = heuristics.children(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  Descriptors& results = heuristics.attributes[CUDNN_ATTR_ENGINEHEUR_RESULTS].children;
  for (const Engine engine : engines_for(problem_of(*graph.front()))) {
    const bool is_fallback = engine == Engine::kFallback && state().quirks.naive_engine_place < 0;
    if (is_fallback == (mode == CUDNN_HEUR_MODE_FALLBACK)) {
      results.push_back(config_for(engine, graph));
    }
  }
}

}  // namespace

void finalize(Descriptor& descriptor) {
  switch (descriptor.type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      check_tensor(descriptor);
      break;
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      check_convolution(descriptor);
      break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      pass_of(descriptor);
      break;
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      check_pointwise(descriptor);
      break;
    case CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR:
      check_statistics(descriptor);
      break;
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      add_results(descriptor);
      break;
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
      add_notes(descriptor);
      break;
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
      descriptor.attributes.try_emplace(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES);
      break;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      load_or_compile(descriptor);
      add_workspace_size(descriptor);
      break;
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
      check_pack(descriptor);
      break;
    default:
      break;
  }
  descriptor.finalized = true;
}

}  // namespace standin
