// cuDNN's handle, and running a plan.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include <utility>
#include "allocation.h"
#include "cudnn_engine.h"
#include "stream.h"

namespace standin {
namespace {

constexpr std::size_t kWorkspaceAlignment = 16;

void bind(Operand& operand, const Descriptor& pack) {
  const auto uids = pack.list<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto uid = std::find(uids.begin(), uids.end(), operand.uid);
  require(uid != uids.end(), kBadParam, "the variant pack lacks a tensor of the graph");
  operand.data = pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[uid - uids.begin()];
  require(on_device(operand.data, span_bytes(operand)), kBadParam,
          "a tensor is not inside one device allocation");
  require(is_aligned(operand.data, operand.alignment), CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER,
          "a tensor lacks the alignment that its descriptor promised");
}

void bind_all(Problem& problem, const Descriptor& pack) {
  std::vector<const Operand*> bound;
  const auto bind_input = [&](Operand& input) {
    bind(input, pack);
    bound.push_back(&input);
  };
  const auto bind_output = [&](Operand& output) {
    bind(output, pack);
    for (const Operand* other : bound) {
      require(!packed_and_overlapping(output, *other), kBadParam, "an output overlaps a tensor");
    }
    bound.push_back(&output);
  };
  bind_input(problem.first);
  bind_input(problem.second);
  for (Pointwise& step : problem.epilogue) {
    if (step.addend) {
      bind_input(*step.addend);
    }
  }
  bind_output(problem.epilogue.empty() ? problem.output : problem.epilogue.back().output);
  std::for_each(problem.statistics.begin(), problem.statistics.end(), bind_output);
}

Values convolve_on(Engine engine, const Problem& problem) {
  Values first = load(problem.first);
  Values second = load(problem.second);
  if (engine == Engine::kTensorCore && problem.first.type == Type::kFloat) {
    round_all(first, Type::kTf32);
    round_all(second, Type::kTf32);
  }
  Values values = convolve(problem.convolution, first, second);
  spoil(engine, problem, values);
  blend(values, problem.alpha, problem.beta, problem.output);
  return values;
}

void store_statistics(const Values& values, const std::vector<Operand>& statistics) {
  Values sums(statistics[0].dims[1]);
  Values square_sums(sums.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    sums[i % sums.size()] += values[i];
    square_sums[i % sums.size()] += values[i] * values[i];
  }
  for (double& sum : square_sums) {
    sum *=
        1 + (state().quirks.statistics_vary ? 1e-7 * static_cast<double>(next_random() % 1000) : 0);
  }
  store(sums, statistics[0]);
  store(square_sums, statistics[1]);
}

// The workspace is overwritten first and last, which spoils any input or output that shares it.
void run(Engine engine, const Problem& problem, void* workspace) {
  ++state().counters.engine_runs[static_cast<std::int64_t>(engine)];
  scribble(workspace, workspace_bytes(engine, problem));
  Values values = convolve_on(engine, problem);
  const Operand* output = &problem.output;
  for (const Pointwise& step : problem.epilogue) {
    round_all(values, output->type);
    if (step.addend) {
      add_broadcast(values, output->dims, *step.addend);
    } else if (step.mode == CUDNN_POINTWISE_SWISH_FWD) {
      std::ranges::for_each(values, [](double& x) { x /= 1 + std::exp(-x); });
    } else {
      apply_relu(values);
      std::ranges::for_each(values, [&](double& x) { x = std::min(x, step.upper_clip); });
    }
    output = &step.output;
  }
  store(values, *output);
  if (!problem.statistics.empty()) {
    store_statistics(load(*output), problem.statistics);
  }
  scribble(workspace, workspace_bytes(engine, problem));
}

void execute(cudaStream_t stream, const Descriptor& plan, const Descriptor& pack) {
  const Descriptor& chosen =
      plan.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).child(CUDNN_ATTR_ENGINECFG_ENGINE);
  const auto engine = chosen.value<Engine>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  Problem problem = problem_of(chosen.child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH)).value();
  bind_all(problem, pack);
  void* workspace = pack.value<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  const std::size_t bytes = workspace_bytes(engine, problem);
  require(bytes == 0 || (on_device(workspace, bytes) && is_aligned(workspace, kWorkspaceAlignment)),
          kBadParam, "the workspace is too small, misaligned or not device memory");
  spend_host_time(std::exchange(state().quirks.loading_us, 0));
  if (++state().counters.cudnn_executions == state().faults.device_lost_at_cudnn_execution) {
    state().sticky_error = cudaErrorLaunchFailure;
  }
  submit(stream, {[=] { run(engine, problem, workspace); }, cost_us(engine, problem)});
}

}  // namespace

extern "C" {

size_t cudnnGetVersion() {
  return 91002;  // the one release that supports every card that a test may insert
}

const char* cudnnGetErrorString(cudnnStatus_t status) {
  switch (CUDNN_STATUS_CATEGORY(status)) {
    case CUDNN_STATUS_SUCCESS:
      return "CUDNN_STATUS_SUCCESS";
    case CUDNN_STATUS_BAD_PARAM:
      return "CUDNN_STATUS_BAD_PARAM";
    case CUDNN_STATUS_NOT_SUPPORTED:
      return "CUDNN_STATUS_NOT_SUPPORTED";
    case CUDNN_STATUS_EXECUTION_FAILED:
      return "CUDNN_STATUS_EXECUTION_FAILED";
    default:
      return "CUDNN_STATUS_NOT_INITIALIZED";
  }
}

void cudnnGetLastErrorString(char* message, size_t max_size) {
  const Call call(__func__);
  const std::vector<std::string>& seen = state().violations;
  std::snprintf(message, max_size, "%s", seen.empty() ? "" : seen.back().c_str());
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return library_call(__func__, CUDNN_STATUS_NOT_INITIALIZED, [&] {
    decline_if_device_lost();
    forbid_during_capture();
    create<CudnnHandle>(handle);
  });
}

// Destroying the handle synchronises the device.
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return cudnn_call(__func__, [&] {
    destroy<CudnnHandle>(handle, kBadParam);
    forbid_during_capture();
    wait_for_device();
  });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return cudnn_call(__func__, [&] { find<CudnnHandle>(handle, kBadParam)->stream = stream; });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  return cudnn_call(__func__, [&] {
    execute(find<CudnnHandle>(handle, kBadParam)->stream,
            *finalized_descriptor(plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR),
            *finalized_descriptor(pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR));
  });
}

}  // extern "C"
}  // namespace standin
