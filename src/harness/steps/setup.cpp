#include "harness/steps/setup.h"

#include <algorithm>

#include "data/synthetic.h"
#include "error/error.h"
#include "graph/model.h"
#include "plan/lower.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr size_t kOneTensorTooLarge = kBeyondIndexing - 1;

// A plan whose largest tensor alone is too big is turned away before any library sees its shapes.
size_t memory_needed(const Backend& backend, const Graph& graph, const Training& training,
                     const PrepareOptions& options) {
  const Plan plan = lower(graph, training);
  size_t largest = 0;
  for (const Tensor& tensor : plan.tensors) {
    largest = std::max<size_t>(largest, tensor.dims.size() * sizeof(uint16_t));
  }
  return largest > backend.device().usable_bytes ? kOneTensorTooLarge
                                                 : backend.min_memory(plan, options);
}

}  // namespace

int64_t largest_batch(const Backend& backend, const Graph& graph, Training training,
                      const PrepareOptions& options) {
  int64_t fits = 0;
  for (int64_t too_big = kMaxBatchSize + 1; fits + 1 < too_big;) {
    training.batch_size = std::min(4 * fits + 16, (fits + too_big) / 2);
    const bool fitted =
        memory_needed(backend, graph, training, options) <= backend.device().usable_bytes;
    (fitted ? fits : too_big) = training.batch_size;
  }
  return fits;
}

void require_fit(const Backend& backend, const Graph& graph, const Training& training,
                 const PrepareOptions& options) {
  const DeviceInfo& device = backend.device();
  const size_t needed = memory_needed(backend, graph, training, options);
  if (needed <= device.usable_bytes) {
    return;
  }
  const int64_t largest = largest_batch(backend, graph, training, options);
  const std::string cause =
      needed == kBeyondIndexing
          ? "has a tensor of 2^31 values or more, which is past the limit on a GPU"
          : fmt::format("needs {}, and {} has {} to spare",
                        needed == kOneTensorTooLarge ? "too much even for one tensor"
                                                     : "at least " + binary_size(needed),
                        device.name, binary_size(device.usable_bytes));
  fail(Status::kOutOfMemory, "a batch of {} {}. {}", training.batch_size, cause,
       largest == 0 ? "Not even one image fits."
                    : fmt::format("The largest that fits is --batch_size={}", largest));
}

std::vector<float> initial_values(const Plan& plan, TensorId tensor) {
  const auto& [name, role, dims, initial, parameter] = plan.tensors[tensor];
  if (initial.values) {
    return *initial.values;
  }
  // The random stream depends on the name, so that a weight starts the same in every plan.
  uint64_t stream = 0;
  for (const unsigned char letter : name) {
    stream = stream * 1000003 + letter;
  }
  const uint64_t seed = plan.training.seed;
  const int64_t first = plan.tensors[tensor].is_data() ? plan.training.replica * dims.size() : 0;
  return role == Role::kLabels ? synthetic_labels(seed, stream, dims.size(), plan.classes, first)
                               : synthetic_values(seed, stream, dims.size(), initial.constant,
                                                  initial.deviation, first);
}

void initialise(Executable& executable, const Plan& plan, const PrepareOptions& options) {
  options.progress("Allocating memory");
  executable.bind();
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    const Tensor& tensor = plan.tensors[id];
    const auto& [constant, deviation, values] = tensor.initial;
    const bool starts_at_zero = constant == 0 && deviation == 0 && !values;
    if (tensor.persistent() && (tensor.role == Role::kLabels || !starts_at_zero)) {
      options.progress("Initialising " + tensor.name);
      executable.write(id, initial_values(plan, id));
    }
  }
  executable.tune_schedule(options.progress);
}

std::unique_ptr<Executable> set_up(Backend& backend, const Plan& plan,
                                   const PrepareOptions& options) {
  std::unique_ptr<Executable> executable = backend.prepare(plan, options);
  initialise(*executable, plan, options);
  return executable;
}

}  // namespace cnnbench
