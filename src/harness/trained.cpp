#include "harness/trained.h"

#include <fmt/core.h>

#include <cmath>

#include "data/image_set.h"
#include "harness/setup.h"
#include "plan/lower.h"

namespace cnnbench {
namespace {

std::shared_ptr<const ImageSet> part_of(const ImageSet& set, int64_t first, int64_t end) {
  const auto image = [&](int64_t n) { return set.bytes.begin() + n * set.image_size(); };
  return std::make_shared<ImageSet>(ImageSet{set.height,
                                             set.width,
                                             set.channels,
                                             {image(first), image(end)},
                                             {set.labels.begin() + first, set.labels.begin() + end},
                                             set.mean,
                                             set.deviation});
}

// Counts the correct predictions in one epoch, which must be a whole number of batches. Returns NaN
// if an output is not finite.
double count_right(Backend& backend, const Plan& plan, const Weights& weights,
                   const PrepareOptions& options) {
  const std::unique_ptr<Executable> executable = set_up(backend, plan, options);
  load_weights(plan, weights, *executable);
  const int64_t batches = plan.training.images->count() / plan.training.batch_size;
  double right = 0;
  for (int64_t batch = 1; batch <= batches && !std::isnan(right); ++batch) {
    options.progress(fmt::format("Testing, batch {} of {}", batch, batches));
    executable->submit();
    const StepResult result = executable->collect();
    right += std::isfinite(result.loss) ? std::round(result.top_1 * plan.training.batch_size) : NAN;
  }
  return right;
}

}  // namespace

void save_weights(const Plan& plan, TensorStore& tensors, Weights& weights) {
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    const Tensor& tensor = plan.tensors[id];
    const bool is_statistic = tensor.role == Role::kState && tensor.parameter == kNoTensor;
    if (tensor.role == Role::kParameter || is_statistic) {
      weights[tensor.name] = tensors.read(id);
    }
  }
}

void load_weights(const Plan& plan, const Weights& weights, TensorStore& tensors) {
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    const Tensor& tensor = plan.tensors[id];
    const bool may_be_saved = tensor.role == Role::kParameter || tensor.role == Role::kState;
    if (const auto saved = weights.find(tensor.name); may_be_saved && saved != weights.end()) {
      tensors.write(id, saved->second);
    }
  }
}

// Shapes are fixed, so the images past the last whole batch get a plan of their own.
std::optional<double> accuracy_of(Backend& backend, const Graph& graph, const Weights& weights,
                                  const Training& training, const PrepareOptions& options) {
  const ImageSet& set = *training.images;
  const int64_t whole = set.count() / training.batch_size * training.batch_size;
  double right = 0;
  for (const auto& [first, end] : {std::pair{int64_t{0}, whole}, {whole, set.count()}}) {
    if (first < end) {
      Training inference = training;
      inference.forward_only = true;
      inference.batch_size = std::min(training.batch_size, end - first);
      inference.images = part_of(set, first, end);
      right += count_right(backend, lower(graph, inference), weights, options);
    }
  }
  return std::isnan(right) ? std::nullopt : std::optional(right / set.count());
}

}  // namespace cnnbench
