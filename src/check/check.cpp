#include "check/check.h"

#include <fmt/core.h>

#include <cmath>

#include "check/op_check.h"
#include "error/error.h"
#include "harness/steps/layer_rows.h"
#include "harness/steps/setup.h"
#include "os/host.h"
#include "os/progress_line.h"
#include "os/stopwatch.h"
#include "plan/lower.h"
#include "text/words.h"

namespace cnnbench {
namespace {

// The minimum learning rate. At zero a wrong update would pass, and at a small rate rounding would
// hide it.
constexpr double kMinRate = 0.05;

// Two unrelated gradients of equal size have a relative error of 1.41, so flipped ReLUs cannot
// explain an error above this.
constexpr double kUnrelatedGradients = 2;

// Biases of zero and scales of one would hide a kernel that ignores them.
void disturb_constants(Plan& plan) {
  for (Tensor& tensor : plan.tensors) {
    if (tensor.name.starts_with("second_moment.") && tensor.initial.constant == 0) {
      tensor.initial = {1e-3, 1e-4};
    } else if (tensor.persistent() && tensor.initial.deviation == 0) {
      tensor.initial.deviation = tensor.parameter == kNoTensor ? 0.1 : 0.01;
    }
  }
}

void enter(const Plan& plan, const TensorCheck& check, const std::string& engine, LayerCheck& row,
           CheckResult& result) {
  const auto& [typical, worst] = check.deviation;
  const bool by_worst = worst / check.limit.worst > typical / check.limit.typical;
  const std::string& tensor = plan.tensors[check.tensor].name;
  ++result.tensors;
  if (row.tensor.empty() || check.share() > row.error / row.limit) {
    row.tensor = tensor;
    row.error = by_worst ? worst : typical;
    row.limit = by_worst ? check.limit.worst : check.limit.typical;
  }
  if (check.share() <= 1) {
    return;
  }
  row.passed = false;
  const std::string fault =
      std::isnan(typical)
          ? "holds a value that is not finite"
          : fmt::format("is off by {:.2g} typically (limit {:g}) and {:.2g} at worst (limit {:g})",
                        typical, check.limit.typical, worst, check.limit.worst);
  result.failures.push_back(fmt::format("layer {}: {}, from its {} step on {}, {}", row.name,
                                        tensor, op_name(plan.ops[check.op].kind), engine, fault));
}

// A step's loss, and an evenly spaced sample of all the parameters' gradients. Inference has none,
// and gives all of its outputs instead.
struct Outcome {
  float loss;
  std::vector<float> values;
};

Outcome outcome_of(const Plan& plan, TensorStore& tensors) {
  constexpr size_t kSamplesPerTensor = 4096;
  Outcome outcome{tensors.read(plan.loss)[0], {}};
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    if (plan.tensors[id].role == Role::kParameterGradient) {
      const std::vector<float> values = tensors.read(id);
      for (size_t i = 0; i < values.size(); i += (values.size() / kSamplesPerTensor) | 1) {
        outcome.values.push_back(values[i]);
      }
    }
  }
  for (size_t i = 0; plan.training.forward_only && i < plan.outputs.size(); ++i) {
    std::ranges::copy(tensors.read(plan.outputs[i].tensor), std::back_inserter(outcome.values));
  }
  return outcome;
}

Outcome check_fused_ops(Backend& backend, const Plan& plan, const PrepareOptions& options,
                        CheckResult& result) {
  const std::unique_ptr<Executable> executable = set_up(backend, plan, options);
  const Choices& choices = executable->choices();
  const LayerRows rows = layer_rows(plan, choices.fused_ops);
  result = {.arithmetic = choices.arithmetic, .layout = choices.layout, .notes = choices.notes};
  result.failures = choices.faults;
  for (const auto& [name, type] : rows.labels) {
    result.layers.push_back({name, type});
  }
  const size_t count = choices.fused_ops.size();
  const Stopwatch stopwatch;
  for (size_t i = 0; i < count; ++i) {
    LayerCheck& row = result.layers[rows.row_of_fused_op[i]];
    const std::string left = i > 0 ? os::time_left_text(stopwatch.seconds() / i * (count - i)) : "";
    options.progress(fmt::format("Checking {} of {}: {}{}", i + 1, count, row.name, left));
    for (const TensorCheck& check : check_fused_op(plan, *executable, i)) {
      enter(plan, check, choices.fused_ops[i].engine, row, result);
    }
  }
  for (const std::string& buffer : executable->overruns()) {
    result.failures.push_back("something wrote past the end of " + buffer);
  }
  return outcome_of(plan, *executable);
}

// Compares the step as the benchmark runs it with `stepwise`, and adds any failure to `result`.
//
// Engines that add in no fixed order make two forward passes differ by rounding. That flips some
// ReLUs, and then the gradients differ widely although both are right. In that one case this
// returns false and leaves the verdict open, unless the engines are already deterministic.
bool compare_real_step(Backend& backend, const Plan& plan, PrepareOptions options,
                       const Outcome& stepwise, CheckResult& result) {
  options.reuse = Reuse::kOn;
  options.fits_with_guards = true;
  const std::unique_ptr<Executable> executable = set_up(backend, plan, options);
  executable->submit();
  executable->collect();
  for (const std::string& note : executable->choices().notes) {
    if (std::ranges::count(result.notes, note) == 0) {
      result.notes.push_back(note);
    }
  }
  std::ranges::copy(executable->choices().faults, std::back_inserter(result.failures));
  const Outcome real = outcome_of(plan, *executable);
  const double limit = tolerance(plan.training.precision).worst;
  if (!(std::abs(real.loss - stepwise.loss) <= limit * (1 + stepwise.loss))) {
    result.failures.push_back(fmt::format(
        "the step as the benchmark runs it has a loss of {}, and operation by operation one of {}",
        real.loss, stepwise.loss));
    return true;
  }
  const std::vector<double> expected(stepwise.values.begin(), stepwise.values.end());
  const Deviation deviation = expected.empty() ? Deviation{} : measure({expected, real.values});
  const bool infers = plan.training.forward_only;
  const double error = infers ? std::max(deviation.typical, deviation.worst) : deviation.typical;
  if (error <= limit) {
    return true;
  }
  if (real.loss != stepwise.loss && !options.deterministic && error < kUnrelatedGradients) {
    return false;
  }
  result.failures.push_back(fmt::format(
      "the step as the benchmark runs it has {} {:.2g} away from those found operation by "
      "operation (limit {:g})",
      infers ? "outputs" : "gradients", error, limit));
  return true;
}

Outcome run_stepwise(Backend& backend, const Plan& plan, const PrepareOptions& options) {
  const std::unique_ptr<Executable> executable = set_up(backend, plan, options);
  for (size_t i = 0; i < executable->choices().fused_ops.size(); ++i) {
    executable->run_fused_op(i);
  }
  return outcome_of(plan, *executable);
}

void require_host_memory(const Backend& backend, const Plan& plan, const PrepareOptions& options) {
  const bool on_gpu = backend.device().is_gpu();
  const size_t needed = checking_bytes(plan) + (on_gpu ? 0 : backend.min_memory(plan, options));
  if (const size_t usable = os::host_memory().usable_bytes; needed > usable) {
    fail(Status::kOutOfMemory,
         "checking a batch of {} takes about {} of the host's memory, and it has {} to spare: use "
         "a smaller --batch_size",
         plan.training.batch_size, binary_size(needed), binary_size(usable));
  }
}

}  // namespace

CheckResult check_step(Backend& backend, const Graph& graph, Training training,
                       PrepareOptions options) {
  training.optimizer.schedule = {.rates = {std::max(training.rate_at(0), kMinRate)}};
  training.optimizer.settings.fp16_enable_auto_loss_scale = false;
  options.reuse = Reuse::kOffWithGuards;
  require_fit(backend, graph, training, options);
  Plan plan = lower(graph, training);
  require_host_memory(backend, plan, options);
  disturb_constants(plan);
  const os::FreedMemoryKeeper keeper;
  CheckResult result;
  const Outcome stepwise = check_fused_ops(backend, plan, options, result);
  if (result.passed() && !compare_real_step(backend, plan, options, stepwise, result)) {
    result.notes.emplace_back(
        "The fastest engines do not repeat the forward pass to the bit, so the gradients of the "
        "step as the benchmark runs it were compared with deterministic engines.");
    options.deterministic = true;
    compare_real_step(backend, plan, options, run_stepwise(backend, plan, options), result);
  }
  return result;
}

}  // namespace cnnbench
